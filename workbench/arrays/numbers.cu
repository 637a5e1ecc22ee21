// Store in the dtype that was given, but compute in at least 32 bits: read() widens, write() rounds.

typedef long long Index;  // An array may hold more than 2^31 entries.

struct Half { unsigned short bits; };
struct BFloat { unsigned short bits; };

#ifdef __CUDACC__
__device__ inline float half_to_float(unsigned short bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

__device__ inline unsigned short float_to_half(float x) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
#endif

__device__ inline float read(Half x) { return half_to_float(x.bits); }
__device__ inline float read(BFloat x) { return __uint_as_float((unsigned)x.bits << 16); }
__device__ inline float read(float x) { return x; }
__device__ inline double read(double x) { return x; }

__device__ inline void write(Half& to, float x) { to.bits = float_to_half(x); }
__device__ inline void write(float& to, float x) { to = x; }
__device__ inline void write(double& to, double x) { to = x; }

// A bfloat16 is the upper half of a float. Round to nearest, ties to even, and keep NaN.
__device__ inline void write(BFloat& to, float x) {
    unsigned bits = __float_as_uint(x);
    to.bits = x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#define INF __uint_as_float(0x7f800000)
#define NOT_A_NUMBER __uint_as_float(0x7fc00000)
