// FP16 for the tensor engines. A step adds A*B and then (1-A)*B, which leaves the sums of B's columns.
// Entries have 8 bits, so that all is exact in the FP32 sums for 2048 steps.

INLINE int entry(uint seed, uint index) { return drawn(seed, index, 8); }

INLINE uint packed(int low, int high) {
    uint pair;
    asm("{ .reg .f16 low, high; cvt.rn.f16.s32 low, %1; cvt.rn.f16.s32 high, %2; mov.b32 %0, {low, high}; }"
        : "=r"(pair) : "r"(low), "r"(high));
    return pair;
}

INLINE uint pair_of_b(uint seed, uint index) { return packed(entry(seed, index), entry(seed, index + 1)); }

INLINE uint pair_of_a(uint seed, uint index, int side) {
    const int low = entry(~seed, index), high = entry(~seed, index + 1);
    return side ? packed(1 - low, 1 - high) : packed(low, high);
}

// A column of B is `depth` entries in a row.
INLINE int column_sum(uint seed, uint column, int depth) {
    int sum = 0;
    for (int k = 0; k < depth; k++) sum += entry(seed, column * depth + k);
    return sum;
}
