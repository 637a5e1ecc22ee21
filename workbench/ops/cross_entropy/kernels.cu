// Cross entropy and its gradient, with the algebra of reference.py. Data and Label are typedefs.
//
// blockDim.x threads share a row: a warp or part of one if it is narrow, and a whole block if it is
// wide. They read it once for its largest logit, and again, from cache, for the sums and the slopes.
// "The top class" is every class that equals the largest logit. With t of them,
// r = (the sum of exp(d) below the top) + t - 1.

typedef decltype(read(Data())) Real;

struct Sum {
    __device__ Real operator()(Real a, Real b) const { return a + b; }
};

struct Max {  // Unlike fmax, it keeps NaN.
    __device__ Real operator()(Real a, Real b) const { return a > b || a != a ? a : b; }
};

// Combine a value over the threads of a row, and give the result to all of them.
template <class Combine> __device__ Real over_row(Real x, Combine combine) {
    for (int gap = (blockDim.x < 32 ? blockDim.x : 32) / 2; gap > 0; gap /= 2)
        x = combine(x, __shfl_xor_sync(0xffffffff, x, gap));
    if (blockDim.x <= 32) return x;

    __shared__ Real of_warp[32];
    __syncthreads();  // The last call may still be reading these.
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = x;
    __syncthreads();
    x = of_warp[0];
    for (unsigned warp = 1; warp < blockDim.x / 32; warp++) x = combine(x, of_warp[warp]);
    return x;
}

struct Row {
    Index index;
    bool exists;  // Threads past the last row repeat it and write nothing, since all must shuffle.
    const Data* logits;
    const Label* weights;  // Null if the label is a class index.
    Index step, label;
    Real keep, share;  // Smoothing.
    Real top, r, y_top, y_below, y_dot_d;

    __device__ Real given(Index j) const { return weights ? read(weights[j * step]) : j == label; }
    __device__ Real y(Index j, Real z) const { return keep * given(j) + (z == -INF ? 0 : share); }
};

// What both kernels take. Labels are weights with two strides, or, if sparse, int64 class indices.
#define BATCH                                                                                     \
    const Data *__restrict__ logits, Index rows, Index classes, const void *__restrict__ labels,  \
        Index sparse, Index row_step, Index class_step, double smoothing

__device__ inline Row summarise(BATCH) {
    Row row;
    row.index = (Index)blockIdx.x * blockDim.y + threadIdx.y;
    row.exists = row.index < rows;
    row.index = row.exists ? row.index : rows - 1;
    row.logits = logits + row.index * classes;
    row.weights = sparse ? nullptr : (const Label*)labels + row.index * row_step;
    row.label = sparse ? ((const Index*)labels)[row.index * row_step] : -1;
    row.step = class_step;

    Real top = -INF, total = 0, open = 0;
#pragma unroll 4
    for (Index j = threadIdx.x; j < classes; j += blockDim.x) {
        Real z = read(row.logits[j]);
        top = Max()(top, z);
        if (smoothing) total += row.given(j), open += z != -INF;
    }
    row.top = top = over_row(top, Max());
    row.keep = 1 - smoothing;
    row.share = smoothing ? (Real)smoothing * over_row(total, Sum()) / over_row(open, Sum()) : 0;

    Real below = 0, ties = 0, y_top = 0, y_below = 0, y_dot_d = 0;
#pragma unroll 4
    for (Index j = threadIdx.x; j < classes; j += blockDim.x) {
        Real z = read(row.logits[j]), y = row.y(j, z);
        if (z == top) {
            ties += 1, y_top += y;
        } else {
            below += exp(z - top), y_below += y;
            y_dot_d += y == 0 ? 0 : y * (z - top);  // A masked class with no label adds nothing.
        }
    }
    ties = over_row(ties, Sum());
    row.r = over_row(below, Sum()) + (ties - 1);
    // p is undefined for several logits of +inf, and for nothing but -inf.
    if (top == -INF || (top == INF && ties > 1)) row.r = NOT_A_NUMBER;
    row.y_top = over_row(y_top, Sum());
    row.y_below = over_row(y_below, Sum());
    row.y_dot_d = over_row(y_dot_d, Sum());
    return row;
}

extern "C" __global__ void loss(BATCH, Index ignores, Index ignore_index, Data* __restrict__ out) {
    Row row = summarise(logits, rows, classes, labels, sparse, row_step, class_step, smoothing);
    Real value = (row.y_top + row.y_below) * log1p(row.r) - row.y_dot_d;
    if (row.exists && threadIdx.x == 0)
        write(out[row.index], ignores && row.label == ignore_index ? 0 : value);
}

// g*(S*p - y). At the top that is a difference of near equals, so it takes another form.
extern "C" __global__ void gradient(BATCH, Index ignores, Index ignore_index, Index normalized,
                                    const Data* __restrict__ g, Index g_step,
                                    Data* __restrict__ out) {
    Row row = summarise(logits, rows, classes, labels, sparse, row_step, class_step, smoothing);
    if (!row.exists) return;
    bool ignored = ignores && row.label == ignore_index;
    Real y_top = normalized ? 1 : row.y_top, y_below = normalized ? 0 : row.y_below;
    Real scale = read(g[row.index * g_step]) / (1 + row.r);
#pragma unroll 4
    for (Index j = threadIdx.x; j < classes; j += blockDim.x) {
        Real z = read(row.logits[j]), y = row.y(j, z);
        Real slope = z == row.top ? (y_top - y) + y_below - y * row.r
                                  : (y_top + y_below) * exp(z - row.top) - y * (1 + row.r);
        write(out[row.index * classes + j], ignored ? 0 : scale * slope);
    }
}
