"""Every CUDA command, through the activity records of NVIDIA's CUPTI library."""
