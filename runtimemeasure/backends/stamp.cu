// One thread marks a point in a CUDA graph. The layouts here are read by cuda_ring.py.
typedef unsigned long long u64;

struct Region { u64 serial, started, covered; int open, clashed; };

// Regions share slots by serial number. One that loses its slot while open is reported, never misread.
__device__ Region regions[SLOTS];
__device__ u64 replays[KINDS];
__device__ u64 tickets;

__device__ __forceinline__ u64 now_ns() {
    u64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

// Close region `closing` as a run of `kind` inside region `parent`, then open region `opening`. 0 is none.
extern "C" __global__ void stamp(u64* ring, u64* totals, u64 closing, u64 kind, u64 parent, u64 opening) {
    const u64 now = now_ns();
    if (closing) {
        const u64 ticket = atomicAdd(&tickets, 1ull);
        const u64 total = atomicAdd(&replays[kind], 1ull) + 1;
        Region* slot = &regions[closing % SLOTS];
        const Region region = *slot;
        const bool sound = region.serial == closing && region.open == 1 && !region.clashed;
        const u64 duration = sound ? now - region.started : CLASHED;

        // Each word carries its lap of the ring, so the host can tell a whole entry without a fence.
        const u64 lap = (ticket / CAPACITY + 1) & 0xff;
        ulonglong2* entry = (ulonglong2*)(ring + ticket % CAPACITY * 4);
        entry[0] = make_ulonglong2(kind << 8 | lap, region.started << 8 | lap);
        entry[1] = make_ulonglong2(duration << 8 | lap, region.covered << 8 | lap);
        totals[kind] = total;

        if (region.serial == closing) slot->open = region.open - 1;
        if (parent && sound) atomicAdd(&regions[parent % SLOTS].covered, duration);
    }
    if (opening) {
        Region* slot = &regions[opening % SLOTS];
        // Already open: two instances of one graph are running at once.
        const int open = slot->serial == opening && slot->open > 0 ? slot->open : 0;
        *slot = Region{opening, now, 0, open + 1, open > 0};
    }
}

extern "C" __global__ void read_clock(u64* time) { *time = now_ns() << 8; }
