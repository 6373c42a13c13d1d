// The kernels of gpu.cpp.
kernel void stamp(global int *data) { data[get_global_id(0)] = 1; }
kernel void twice(global int *to, global const int *from) { to[get_global_id(0)] = 2 * from[get_global_id(0)]; }
