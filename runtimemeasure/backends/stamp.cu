// One thread marks a point in a CUDA graph. The layouts here are read by cuda_ring.py.
typedef unsigned long long u64;

struct __align__(32) Region { u64 serial, started, covered, opened; };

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
    if (opening) {
        // Nothing here waits for memory, which keeps the stamp as short as an empty kernel.
        Region* slot = &regions[opening % SLOTS];
        slot->serial = opening;
        slot->started = now;
        slot->covered = 0;
        atomicAdd(&slot->opened, 1ull);
    }
    if (closing) {
        Region* slot = &regions[closing % SLOTS];
        const Region region = *slot;
        const u64 ticket = atomicAdd(&tickets, 1ull);
        const u64 total = atomicAdd(&replays[kind], 1ull) + 1;
        // Opened twice: two instances of one graph are running at once.
        const bool sound = region.serial == closing && region.opened == 1;
        const u64 duration = sound ? now - region.started : CLASHED;

        // Each word carries its lap of the ring, so the host can tell a whole entry without a fence.
        const u64 lap = (ticket / CAPACITY + 1) & 0xff;
        ulonglong2* entry = (ulonglong2*)(ring + ticket % CAPACITY * 4);
        entry[0] = make_ulonglong2(kind << 8 | lap, region.started << 8 | lap);
        entry[1] = make_ulonglong2(duration << 8 | lap, region.covered << 8 | lap);
        totals[kind] = total;

        slot->opened = 0;
        if (parent && sound) atomicAdd(&regions[parent % SLOTS].covered, duration);
    }
}

extern "C" __global__ void read_clock(u64* time) { *time = now_ns() << 8; }
