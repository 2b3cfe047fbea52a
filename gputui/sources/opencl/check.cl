// Small enough to be exact in any floating-point unit.
kernel void check(global float *results) {
    const float item = get_global_id(0);
    results[get_global_id(0)] = fma(item, item, 7.0f);
}
