// The log density of the `nuts` workload with its gradient by hand, as nutpie's callbacks.
// It is in float32, on the host's widest vectors. The compiler is given ROWS and FEATURES.
#include <cmath>
#include <cstdint>
#include <cstring>

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX2__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif
typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
constexpr int TILE = 9;  // Vectors of rows. Both products read them while they are in the L1 cache.
#define EACH_VECTOR _Pragma("GCC unroll 16") for (int k = 0; k < TILE; k++)

// Rows past the end are zeros, which add a constant to the log density.
constexpr int TILES = (ROWS + TILE * LANES - 1) / (TILE * LANES);
struct alignas(64) Tile {
  Floats x[FEATURES][TILE], centred_y[TILE];
};
static Tile tiles[TILES + 1];  // The last is only prefetched.

static inline float sum(Floats v) {
  float total = 0;
  for (int lane = 0; lane < LANES; lane++) total += v[lane];
  return total;
}

// exp(-a), for a >= 0, to a few parts in ten million.
static inline Floats decay(Floats a) {
  constexpr float SHIFTER = 0x1.8p23f;  // Adding it rounds, and leaves the integer in the low bits.
  a = a < 80.f ? a : 80.f;
  Floats shifted = SHIFTER - a * float(M_LOG2E);
  Floats r = (SHIFTER - shifted) * float(M_LN2) - a;
  Floats p = .49999997f + r * (.16666543f + r * (.0416672f + r * .008366538f));
  p = 1.f + r * (1.f + r * p);
  return (Floats)((Ints)p + ((Ints)shifted << 23));
}

extern "C" void set_data(const float (*x)[FEATURES], const float *y) {
  for (int row = 0; row < ROWS; row++) {
    Tile &tile = tiles[row / (TILE * LANES)];
    int k = row / LANES % TILE, lane = row % LANES;
    tile.centred_y[k][lane] = y[row] - .5f;
    for (int j = 0; j < FEATURES; j++) tile.x[j][k][lane] = x[row][j];
  }
}

// With e = exp(-|z|): y z - softplus(z) = (y - 1/2) z - |z| / 2 - log(1 + e).
extern "C" int64_t log_density(uint64_t, const double *at, double *gradient, double *value, void *) {
  float w[FEATURES];
  for (int j = 0; j < FEATURES; j++) w[j] = at[j];
  Floats slopes[FEATURES] = {}, linear = {}, product = Floats{} + 1.f;
  Ints doublings = {};
  for (const Tile *tile = tiles; tile < tiles + TILES; tile++) {
    Floats z[TILE] = {};
#pragma GCC unroll 1
    for (int j = 0; j < FEATURES; j++) EACH_VECTOR z[k] += tile->x[j][k] * w[j];
    EACH_VECTOR {
      Ints sign = (Ints)z[k] & INT32_MIN;
      Floats size = (Floats)((Ints)z[k] ^ sign), total = 1.f + decay(size);
      linear += tile->centred_y[k] * z[k] - .5f * size;
      product *= total;  // One logarithm at the end serves all the rows.
      z[k] = tile->centred_y[k] - (Floats)((Ints)(1.f / total - .5f) ^ sign);
    }
    Ints exponent = ((Ints)product >> 23) - 127;
    doublings += exponent;
    product = (Floats)((Ints)product - (exponent << 23));
#pragma GCC unroll 1
    for (int j = 0; j < FEATURES; j++) {
      Floats slope = slopes[j];
      EACH_VECTOR {
        slope += tile->x[j][k] * z[k];
        if (k * sizeof(Floats) % 64 == 0) __builtin_prefetch(&tile[1].x[j][k]);
      }
      slopes[j] = slope;
    }
  }
  double total = sum(linear), factor = 1;
  for (int lane = 0; lane < LANES; lane++) {
    total -= M_LN2 * doublings[lane];
    factor *= product[lane];
  }
  for (int j = 0; j < FEATURES; j++) {
    gradient[j] = sum(slopes[j]) - w[j];
    total -= .5f * w[j] * w[j];
  }
  *value = total - std::log(factor) + M_LN2 * (TILES * TILE * LANES - ROWS);
  return 0;
}

extern "C" int64_t expand(uint64_t size, uint64_t, const double *at, double *draw, void *) {
  memcpy(draw, at, size * sizeof *at);
  return 0;
}
