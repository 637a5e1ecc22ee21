// Box-Cox and its first derivatives, with the algebra of reference.py. Data and Result are typedefs.
//
// The data is flat, and the lambdas repeat along it every `width` entries. With L = log(u) and
// t = lambda1*L, the value is L*f(t) with f(t) = expm1(t)/t.

typedef decltype(read(Data())) Real;

#define FLOOR ((Real)1e-6)
#define PER_THREAD 8

// log max(x + shift, FLOOR). What the sum drops in rounding, e, comes back as e/sum.
__device__ inline Real log_of_sum(Real x, Real shift) {
    Real u = x + shift, kept = u - x;
    if (u == INF) return log(x / 2 + shift / 2) + (Real)0.6931471805599453;
    Real dropped = (x - (u - kept)) + (shift - kept);
    Real logarithm = log(u < FLOOR ? FLOOR : u);  // NaN fails the comparison, and passes through.
    return dropped == 0 || u < FLOOR ? logarithm : logarithm + dropped / u;
}

// A product in which a factor of exactly zero beats an infinity, as it does in the limit.
__device__ inline Real times(Real factor, Real other) {
    return factor == 0 && other == INF ? 0 : factor * other;
}

// u^lambda/lambda, in an order that overflows only if the result does.
__device__ inline Real power_over_lambda(Real t, Real lambda1) {
    Real root = exp(t / 2);
    return root * (root / lambda1);
}

struct Value {
    __device__ Real operator()(Real L, Real lambda1, bool clamped) const {
        Real t = times(lambda1, L);
        if (t > 40) return power_over_lambda(t, lambda1);
        return fabs(t) < (Real)1e-17 ? L : expm1(t) / lambda1;
    }
};

struct Slope {
    __device__ Real operator()(Real L, Real lambda1, bool clamped) const {
        return clamped ? 0 : exp(times(lambda1 - 1, L));
    }
};

// L^2*f'(t). Near 0, f'(t) is the sum of t^j/(j!*(j + 2)).
struct LambdaSlope {
    __device__ Real operator()(Real L, Real lambda1, bool clamped) const {
        Real t = times(lambda1, L), inverse = 1 / lambda1, series = 0;
        if (!(fabs(t) < 1))
            return times(power_over_lambda(t, lambda1), L - inverse) + inverse * inverse;
#pragma unroll
        for (int j = sizeof(Real) == 4 ? 10 : 18; j >= 0; j--)
            series = series * t * (Real)(1.0 / (j + 1)) + (Real)(1.0 / (j + 2));
        return L * L * series;
    }
};

// `step` is blockDim.x modulo `width`: how far a thread's column moves between its entries.
#define TABLE                                                                                     \
    const Data *__restrict__ data, Index size, const Real *__restrict__ lambda1,                  \
        const Real *__restrict__ lambda2, Index width, Index step, Result *__restrict__ out

template <class Formula> __device__ inline void over_table(Formula formula, TABLE) {
    Index first = (Index)blockIdx.x * blockDim.x * PER_THREAD + threadIdx.x, column = first % width;
    Real xs[PER_THREAD];  // Asking for all of them at once keeps the memory busy.
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++)
        xs[k] = first + k * blockDim.x < size ? read(data[first + k * blockDim.x]) : 1;
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++) {
        Real x = xs[k], shift = lambda2[column];
        Real result = formula(log_of_sum(x, shift), lambda1[column], x + shift < FLOOR);
        if (first + k * blockDim.x < size) write(out[first + k * blockDim.x], result);
        column += column + step < width ? step : step - width;
    }
}

extern "C" __global__ void value(TABLE) {
    over_table(Value(), data, size, lambda1, lambda2, width, step, out);
}

extern "C" __global__ void slope(TABLE) {
    over_table(Slope(), data, size, lambda1, lambda2, width, step, out);
}

extern "C" __global__ void lambda_slope(TABLE) {
    over_table(LambdaSlope(), data, size, lambda1, lambda2, width, step, out);
}
