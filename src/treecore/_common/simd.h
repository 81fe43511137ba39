/* The vector types that the kernels are written in. The compiler's target sets their width.
 *
 * Vec holds LANES doubles and takes the arithmetic operators. Codes holds CODE_ROWS rows of LANES
 * 16-bit integers. Both may be unaligned. Every lane rounds as scalar code does, so all widths
 * give the same bits. Compilers without GNU vector extensions get one lane.
 * simd.pxd says what each operation does.
 */
#include <math.h>
#include <stdint.h>
#include <string.h>

/* The search is specialised by passing constants to inline functions, so inlining must happen. */
#undef CYTHON_INLINE
#if defined(_MSC_VER)
#define CYTHON_INLINE __forceinline
#elif defined(__SANITIZE_ADDRESS__)
#define CYTHON_INLINE inline /* instrumenting every inlined copy takes minutes to compile */
#else
#define CYTHON_INLINE inline __attribute__((always_inline))
#endif
#define OP static CYTHON_INLINE

#if !defined(__GNUC__) || defined(TREECORE_ONE_LANE)
#define LANES 1
#elif defined(__AVX512BW__)
#define LANES 8
#define X86(name) _mm512_##name
#define EACH_LANE(f) {f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)}
#elif defined(__AVX2__)
#define LANES 4
#define X86(name) _mm256_##name
#define EACH_LANE(f) {f(0), f(1), f(2), f(3)}
typedef int64_t __attribute__((may_alias, aligned(2))) CodeRow;
#else
#define LANES 2
#define EACH_LANE(f) {f(0), f(1)}
typedef int32_t __attribute__((may_alias, aligned(2))) CodeRow;
#ifdef __SSE2__
#define X86(name) _mm_##name
#endif
#endif

#if LANES == 1
#define CODE_ROWS 1
#define prefetch(address) ((void)0)
typedef double Vec;
typedef int16_t Codes;
OP Vec splat(double x) { return x; }
OP Vec make_vector(const double *x) { return *x; }
typedef struct { double first, second; } DoublePair;
OP void add_pair(double *total, DoublePair pair) { total[0] += pair.first, total[1] += pair.second; }
OP DoublePair load_incremented_pair(const double *pair, double first) { return (DoublePair){pair[0] + first, pair[1]}; }
OP DoublePair make_pair(double first, double second) { return (DoublePair){first, second}; }
OP void store_integers(int32_t *out, Vec x) { *out = (int32_t)x; }
OP Vec load_integers(const int32_t *in) { return *in; }
OP void store_pairs(double *out, Vec a, Vec b) { out[0] = a, out[1] = b; }
OP Vec make_integer_vector(const int32_t *x) { return *x; }
OP Vec keep_ge(Vec a, Vec b, Vec yes) { return a >= b ? yes : 0; }
OP Vec extract_exponent(Vec x) { return ilogb(x); }
OP Vec extract_mantissa(Vec x) { return ldexp(x, -ilogb(x)); }
OP Vec raise_two(Vec exponent) { return ldexp(1, exponent == exponent ? (int)exponent : 0); }
typedef int8_t Bytes;
OP Bytes splat_byte(int8_t x) { return x; }
OP Bytes add_bytes_where(Bytes x, Bytes a, Bytes b, Bytes greater, Bytes less, Bytes increment) {
    return x + (a == b && greater > less ? increment : 0);
}
typedef struct { int64_t first, second; } IntegerPair;
OP void add_integer_pair(IntegerPair *total, IntegerPair pair) { total->first += pair.first, total->second += pair.second; }
OP Vec convert_bits(Vec bits, int shift) {
    int64_t integer;
    memcpy(&integer, &bits, 8);
    return (double)(integer >> shift);
}
OP Codes compare_less(Codes a, Codes b) { return -(a < b); }
OP Codes compare_equal(Codes a, Codes b) { return -(a == b); }
OP Vec where_ge(Vec a, Vec b, Vec yes, Vec no) { return a >= b ? yes : no; }
OP Codes broadcast_row(const int16_t *row) { return *row; }
OP Vec extract_even(Vec a, Vec b) { return a; }
OP Vec extract_odd(Vec a, Vec b) { return b; }
OP Vec swap_lanes(Vec x, int distance) { return x; }
OP Vec where_set(int lanes, Vec yes, Vec no) { return lanes & 1 ? yes : no; }
#define get_first_lane(x) (x)
#define pin_to_register(address) (address)
#define KEY_LANES 1
typedef int32_t Keys;
OP Keys splat_key(int32_t x) { return x; }
OP Keys make_keys(const int32_t *x) { return *x; }
OP Keys is_key_less(Keys a, Keys b) { return -(a < b); }
OP Keys expand_key_mask(int mask) { return -(mask & 1); }
OP void gather_pairs(const double **pairs, Vec *a, Vec *b) { *a = pairs[0][0], *b = pairs[0][1]; }
#else
#define CODE_ROWS 4
#define prefetch(address) __builtin_prefetch(address)
#define VECTOR(alignment) __attribute__((vector_size(8 * LANES), may_alias, aligned(alignment)))
typedef double Vec VECTOR(8);
typedef long long Bits VECTOR(8);
typedef unsigned long long Unsigned VECTOR(8);
typedef int16_t Codes VECTOR(2);
typedef int32_t Integers __attribute__((vector_size(4 * LANES), may_alias, aligned(4)));
typedef double DoublePair __attribute__((vector_size(16), may_alias, aligned(8)));
#define SAME(i) x
#define OWN(i) x[i]
#define BIT(i) 1 << i
#define SWAPPED(i) x[(i ^ distance) % LANES]
#define LOW_PAIRS(i) (i % 2 ? b : a)[i / 2]
#define HIGH_PAIRS(i) (i % 2 ? b : a)[(LANES + i) / 2]
#define FIRST(i) (i % 2 ? b : a)[i & ~1]
#define SECOND(i) (i % 2 ? b : a)[i | 1]
OP Vec splat(double x) { return (Vec)EACH_LANE(SAME); }
OP Vec make_vector(const double *x) { return (Vec)EACH_LANE(OWN); }
OP void add_pair(double *total, DoublePair pair) { *(DoublePair *)total += pair; }
OP DoublePair load_incremented_pair(const double *pair, double first) { return *(const DoublePair *)pair + (DoublePair){first}; }
OP DoublePair make_pair(double first, double second) { return (DoublePair){first, second}; }
OP void store_integers(int32_t *out, Vec x) { *(Integers *)out = __builtin_convertvector(x, Integers); }
OP Vec keep_ge(Vec a, Vec b, Vec yes) { return (Vec)((Bits)(a >= b) & (Bits)yes); }
OP Vec extract_exponent(Vec x) {
    return (Vec)((Unsigned)x >> 52 | (Unsigned)splat(0x1p52)) - (0x1p52 + 1023);
}
OP Vec extract_mantissa(Vec x) { return (Vec)((Unsigned)x << 12 >> 12 | (Unsigned)splat(1)); }
OP Vec raise_two(Vec exponent) { return (Vec)((Unsigned)(exponent + (0x1p52 + 1023)) << 52); }
typedef int8_t Bytes VECTOR(1);
OP Bytes splat_byte(int8_t x) { return (Bytes){0} + x; }
OP Bytes add_bytes_where(Bytes x, Bytes a, Bytes b, Bytes greater, Bytes less, Bytes increment) {
    return x + ((Bytes)(a == b) & (increment & (Bytes)(greater > less)));
}
typedef int64_t IntegerPair __attribute__((vector_size(16), may_alias, aligned(8)));
OP void add_integer_pair(IntegerPair *total, IntegerPair pair) { *total += pair; }
OP Vec convert_bits(Vec bits, int shift) {
    return (Vec)(((Unsigned)bits >> shift) + (Unsigned)splat(0x1.8p52)) - 0x1.8p52;
}
OP Codes compare_less(Codes a, Codes b) { return (Codes)(a < b); }
OP Codes compare_equal(Codes a, Codes b) { return (Codes)(a == b); }
OP Vec swap_lanes(Vec x, int distance) { return (Vec)EACH_LANE(SWAPPED); }
OP Vec where_set(int lanes, Vec yes, Vec no) {
    Bits mask = ((Bits)EACH_LANE(BIT) & lanes) != 0;
    return (Vec)((mask & (Bits)yes) | (~mask & (Bits)no));
}
#define KEY_LANES (2 * LANES)
typedef int32_t Keys VECTOR(4);
#define OWN_PAIR(i) x[2 * i], x[2 * i + 1]
#define BIT_PAIR(i) 1 << 2 * i, 2 << 2 * i
OP Keys splat_key(int32_t x) { return (Keys){0} + x; }
OP Keys make_keys(const int32_t *x) { return (Keys)EACH_LANE(OWN_PAIR); }
OP Keys is_key_less(Keys a, Keys b) { return (Keys)(a < b); }
OP Keys expand_key_mask(int mask) { return (Keys)(((Keys)EACH_LANE(BIT_PAIR) & mask) != 0); }
#define get_first_lane(x) (x)[0]
OP double *pin_to_register(double *address) {
    __asm__("" : "+r"(address));
    return address;
}
#endif

#ifdef _MSC_VER
#include <intrin.h>
OP int count_trailing_zeros(uint64_t x) {
    unsigned long index;
    _BitScanForward64(&index, x);
    return index;
}
#else
#define count_trailing_zeros(x) __builtin_ctzll(x)
#endif

#ifdef X86
#include <immintrin.h>
#define VEC_OP(name, x86, lane) OP Vec name(Vec a, Vec b) { return X86(x86)(a, b); }
#define CODE_OP(name, x86, lane) \
    OP Codes name(Codes a, Codes b) { return (Codes)X86(x86)((Bits)a, (Bits)b); }
VEC_OP(extract_even, unpacklo_pd, )
VEC_OP(extract_odd, unpackhi_pd, )
#else
#define LANEWISE(Type, Lane, name, lane)                      \
    OP Type name(Type x, Type y) {                            \
        for (size_t i = 0; i < sizeof x / sizeof(Lane); i++) { \
            Lane a = ((Lane *)&x)[i], b = ((Lane *)&y)[i];    \
            ((Lane *)&x)[i] = (Lane)(lane);                   \
        }                                                     \
        return x;                                             \
    }
#define VEC_OP(name, x86, lane) LANEWISE(Vec, double, name, lane)
#define CODE_OP(name, x86, lane) LANEWISE(Codes, uint16_t, name, lane)
#if LANES > 1
OP Vec extract_even(Vec a, Vec b) { return (Vec)EACH_LANE(FIRST); }
OP Vec extract_odd(Vec a, Vec b) { return (Vec)EACH_LANE(SECOND); }
#endif
#endif

VEC_OP(vmin, min_pd, a < b ? a : b)
VEC_OP(vmax, max_pd, a > b ? a : b)
CODE_OP(add_codes, add_epi16, a + b)
CODE_OP(subtract_codes, sub_epi16, a - b)
CODE_OP(min_codes, min_epi16, (int16_t)a < (int16_t)b ? a : b)
CODE_OP(subtract_saturated, subs_epu16, a > b ? a - b : 0)
CODE_OP(multiply_high, mulhi_epu16, (uint32_t)a * b >> 16)
OP Codes select_codes(Codes mask, Codes yes, Codes no) { return (mask & yes) | (~mask & no); }

#if LANES == 8
OP Vec where_ge(Vec a, Vec b, Vec yes, Vec no) {
    return _mm512_mask_blend_pd(_mm512_cmp_pd_mask(a, b, _CMP_GE_OQ), no, yes);
}
OP Codes broadcast_row(const int16_t *row) {
    return (Codes)_mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)row));
}
OP Codes count_less(Codes counts, Codes a, Codes b) {
    __mmask32 mask = _mm512_cmplt_epi16_mask((Bits)a, (Bits)b);
    return (Codes)_mm512_mask_sub_epi16((Bits)counts, mask, (Bits)counts, _mm512_set1_epi16(-1));
}
/* A row has eight of the bits; the product gathers one from each. */
OP int mask_rows_less(Codes a, Codes b, int lane) {
    return (_mm512_cmplt_epi16_mask((Bits)a, (Bits)b) >> lane & 0x01010101) * 0x10204080u >> 28;
}
#define SHUFFLED_COLUMNS 32
OP void shuffle_row(int16_t *out, const int16_t *row, int length, Codes columns) {
    Bits codes = _mm512_maskz_loadu_epi16(~0u >> (32 - length), row);
    codes = _mm512_permutexvar_epi16((Bits)columns, codes);
    _mm_storeu_si128((__m128i *)out, _mm512_castsi512_si128(codes));
}
#else
OP Codes count_less(Codes counts, Codes a, Codes b) { return subtract_codes(counts, compare_less(a, b)); }
#define SHUFFLED_COLUMNS 0
#define shuffle_row(out, row, length, columns) ((void)(columns))
#endif

#if LANES == 2 || LANES == 4
typedef CodeRow CodeRows VECTOR(2);
OP Vec where_ge(Vec a, Vec b, Vec yes, Vec no) {
    Bits mask = (Bits)(a >= b);
    return (Vec)((mask & (Bits)yes) | (~mask & (Bits)no));
}
OP Codes broadcast_row(const int16_t *row) {
    CodeRow x = *(const CodeRow *)row;
    return (Codes)(CodeRows){x, x, x, x};
}
#endif

#if LANES >= 4
#if LANES == 4
OP int mask_rows_less(Codes a, Codes b, int lane) {
    Bits shifts = (Bits){0} + (48 - 16 * lane);
    return _mm256_movemask_pd((Vec)_mm256_sllv_epi64((Bits)compare_less(a, b), shifts));
}
#endif
OP int32_t *append_rows(int32_t *out, const int32_t *rows, int32_t offset, int chosen) {
    static const __v4si places[16] = {
        {0}, {0}, {1}, {0, 1}, {2}, {0, 2}, {1, 2}, {0, 1, 2},
        {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    __v4si picked = places[chosen];
    if (rows) picked = (__v4si)_mm_permutevar_ps(_mm_loadu_ps((const float *)rows), (__m128i)picked);
    _mm_storeu_si128((__m128i *)out, (__m128i)(picked + offset));
    return out + __builtin_popcount(chosen);
}
#else
OP int mask_rows_less(Codes a, Codes b, int lane) {
    int chosen = 0;
    for (int row = 0; row < CODE_ROWS; row++)
        chosen |= (((int16_t *)&a)[row * LANES + lane] < ((int16_t *)&b)[row * LANES + lane]) << row;
    return chosen;
}
OP int32_t *append_rows(int32_t *out, const int32_t *rows, int32_t offset, int chosen) {
    for (int row = 0; row < CODE_ROWS; row++) {
        *out = (rows ? rows[row] : row) + offset;
        out += chosen >> row & 1;
    }
    return out;
}
#endif

#if LANES == 8
OP Vec convert_integers(Integers x) { return _mm512_cvtepi32_pd((__m256i)x); }
#elif LANES == 4 /* gcc 12 would convert each half on its own */
OP Vec convert_integers(Integers x) { return _mm256_cvtepi32_pd((__m128i)x); }
#elif LANES == 2
OP Vec convert_integers(Integers x) { return __builtin_convertvector(x, Vec); }
#endif
#if LANES > 1
OP Vec load_integers(const int32_t *in) { return convert_integers(*(Integers *)in); }
OP Vec make_integer_vector(const int32_t *x) { return convert_integers((Integers)EACH_LANE(OWN)); }
OP void store_pairs(double *out, Vec a, Vec b) {
#if LANES == 4 /* half the shuffles that gcc 12 would choose */
    ((Vec *)out)[0] = _mm256_permute2f128_pd(extract_even(a, b), extract_odd(a, b), 0x20);
    ((Vec *)out)[1] = _mm256_permute2f128_pd(extract_even(a, b), extract_odd(a, b), 0x31);
#else
    ((Vec *)out)[0] = (Vec)EACH_LANE(LOW_PAIRS);
    ((Vec *)out)[1] = (Vec)EACH_LANE(HIGH_PAIRS);
#endif
}
#endif

OP Keys select_keys(Keys mask, Keys yes, Keys no) { return (mask & yes) | (~mask & no); }
#if LANES >= 4
OP Keys min_keys(Keys a, Keys b) { return (Keys)X86(min_epi32)((Bits)a, (Bits)b); }
OP Keys max_keys(Keys a, Keys b) { return (Keys)X86(max_epi32)((Bits)a, (Bits)b); }
#else
OP Keys min_keys(Keys a, Keys b) { return select_keys(is_key_less(a, b), a, b); }
OP Keys max_keys(Keys a, Keys b) { return select_keys(is_key_less(a, b), b, a); }
#endif

#if LANES == 8
OP int get_key_mask(Keys x) { return _mm512_movepi32_mask((Bits)x); }
OP int mask_lanes_ge(Vec a, Vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_GE_OQ); }
OP Vec join_pairs(const double **p) {
    return _mm512_insertf64x4(
        _mm512_castpd256_pd512(_mm256_loadu2_m128d(p[2], p[0])), _mm256_loadu2_m128d(p[6], p[4]), 1);
}
#elif LANES == 4
OP int get_key_mask(Keys x) { return _mm256_movemask_ps((__m256)x); }
OP int mask_lanes_ge(Vec a, Vec b) { return _mm256_movemask_pd((Vec)(a >= b)); }
OP Vec join_pairs(const double **p) { return _mm256_loadu2_m128d(p[2], p[0]); }
#elif LANES == 2
OP int get_key_mask(Keys x) { return (x[0] & 1) | (x[1] & 2) | (x[2] & 4) | (x[3] & 8); }
OP int mask_lanes_ge(Vec a, Vec b) { return (a[0] >= b[0]) | (a[1] >= b[1]) << 1; }
OP Vec join_pairs(const double **p) { return *(const Vec *)p[0]; }
#else
OP int get_key_mask(Keys x) { return x & 1; }
OP int mask_lanes_ge(Vec a, Vec b) { return a >= b; }
#endif
#if LANES > 1
OP void gather_pairs(const double **pairs, Vec *a, Vec *b) {
    Vec even = join_pairs(pairs), odd = join_pairs(pairs + 1);
    *a = extract_even(even, odd), *b = extract_odd(even, odd);
}
#endif
