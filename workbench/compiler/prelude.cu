// What every kernel starts with. It needs no CUDA headers, so NVRTC alone can build it.

typedef long long Index;  // An array may hold more than 2^31 entries.

#define INF __uint_as_float(0x7f800000)
#define NOT_A_NUMBER __uint_as_float(0x7fc00000)

// Half types are held as their bits, and come and go by way of float.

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

template <class To, class From> __device__ inline To cast(From x) { return (To)x; }
template <> __device__ inline float cast(Half x) { return half_to_float(x.bits); }
template <> __device__ inline Half cast(float x) { return {float_to_half(x)}; }

// A bfloat16 is the upper half of a float. Round to nearest, ties to even, and keep NaN.
template <> __device__ inline float cast(BFloat x) { return __uint_as_float((unsigned)x.bits << 16); }
template <> __device__ inline BFloat cast(float x) {
    unsigned bits = __float_as_uint(x);
    return {(unsigned short)(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

// As in NumPy, a NaN on either side wins.
template <class T> __device__ inline T maximum(T x, T y) { return x > y || x != x ? x : y; }
template <class T> __device__ inline T minimum(T x, T y) { return x < y || x != x ? x : y; }

// Running totals. A sum keeps exactly what rounding drops (Knuth's two-sum), which is NaN beside an infinity.

template <class T> struct Sum {
    T high, low = 0;
    __device__ static T combine(T x, T y) { return x + y; }
    __device__ T result() const { return low == low ? high + low : high; }
    __device__ void add(T x) {
        T total = high + x, kept = total - high;
        low += (high - (total - kept)) + (x - kept);
        high = total;
    }
};

template <class T> struct Max {
    T best;
    __device__ static T combine(T x, T y) { return maximum(x, y); }
    __device__ T result() const { return best; }
    __device__ void add(T x) { best = maximum(x, best); }
};

template <class T> struct Min {
    T best;
    __device__ static T combine(T x, T y) { return minimum(x, y); }
    __device__ T result() const { return best; }
    __device__ void add(T x) { best = minimum(x, best); }
};

// Give every thread of a row the total of them all: within a warp by swaps, and then through shared memory.
template <int THREADS, class Total> __device__ inline auto across(Total total) {
    auto x = total.result();
    for (int gap = THREADS < 32 ? THREADS / 2 : 16; gap; gap /= 2)
        x = Total::combine(x, __shfl_xor_sync(0xffffffff, x, gap));
    if constexpr (THREADS > 32) {
        __shared__ decltype(x) of_warp[THREADS / 32];
        __syncthreads();
        if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = x;
        __syncthreads();
        x = of_warp[threadIdx.x % (THREADS / 32)];
        for (int gap = THREADS / 64; gap; gap /= 2)
            x = Total::combine(x, __shfl_xor_sync(0xffffffff, x, gap));
    }
    return x;
}
