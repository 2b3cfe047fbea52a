// Engine: NVIDIA's mma.sync, 16 x 8 x DEPTH. DEPTH is 16 from Ampere on, and 8 on Turing.
// Four lanes hold one column of B between them; lane l holds the sums of columns 2 * (l % 4) and the next.

#define SHARED_CELLS 1
#define B_WORDS (DEPTH / 8)

typedef struct { float sums[ROWS][COLUMNS][4]; uint a[2][ROWS][4], b[COLUMNS][2]; } Engine;

INLINE uint first_column(int tile) { return ((uint)get_global_id(0) / 32 * COLUMNS + tile) * 8; }

INLINE void begin(Engine *engine, local uint4 *shared, uint seed, bool planted) {
    const uint lane = get_local_id(0) % 32;
    EACH(side, 2) EACH(row, ROWS) EACH(word, 4)
        engine->a[side][row][word] = pair_of_a(seed, (get_global_id(0) * ROWS + row) * 8 + word * 2, side);
    EACH(tile, COLUMNS) EACH(word, B_WORDS)
        engine->b[tile][word] = pair_of_b(seed, first_column(tile) * DEPTH + (lane * B_WORDS + word) * 2);
    EACH(row, ROWS) EACH(tile, COLUMNS) EACH(word, 4) engine->sums[row][tile][word] = 0;
    engine->sums[0][0][0] = planted;
}

INLINE void multiply_add(float *sums, const uint *a, const uint *b) {
#if DEPTH == 16
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a[0]), "r"(a[1]), "r"(b[0]));
#endif
}

INLINE void advance(Engine *engine, local uint4 *shared, uint steps) {
    for (uint step = 0; step < steps; step++)
        EACH(side, 2) EACH(row, ROWS) EACH(tile, COLUMNS)
            multiply_add(engine->sums[row][tile], engine->a[side][row], engine->b[tile]);
}

INLINE bool is_right(Engine *engine, uint seed, uint steps) {
    bool right = true;
    EACH(tile, COLUMNS) EACH(odd, 2) {
        const float expected = (int)steps * column_sum(seed, first_column(tile) + get_local_id(0) % 4 * 2 + odd, DEPTH);
        EACH(row, ROWS) right &= engine->sums[row][tile][odd] == expected && engine->sums[row][tile][odd + 2] == expected;
    }
    return right;
}
