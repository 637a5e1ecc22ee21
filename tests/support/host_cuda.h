// Just enough CUDA to run the kernels' own source on the host. It is test code, never a backend.
//
// Each thread is a coroutine. A warp runs as far as it can before the next one starts, so a missing
// __syncthreads gives a wrong answer here too.
#include <ucontext.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

using std::ceil, std::cos, std::erf, std::exp, std::expm1, std::fabs, std::floor, std::log, std::log1p;
using std::pow, std::rint, std::sin, std::sqrt, std::tanh;
#define __launch_bounds__(threads)
#define __device__
#define __global__
#define __shared__ static

static struct { unsigned x, y; } threadIdx, blockIdx, blockDim, gridDim;
static float __uint_as_float(unsigned x) { return std::bit_cast<float>(x); }
static unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
static float half_to_float(unsigned short x) { return std::bit_cast<_Float16>(x); }
static unsigned short float_to_half(float x) { return std::bit_cast<unsigned short>((_Float16)x); }

namespace host {
enum Stop { SHUFFLE, BARRIER, DONE };
constexpr size_t STACK = 1 << 15;
struct Thread { ucontext_t context; Stop stop; char offered[8]; };
static ucontext_t scheduler;
static Thread threads[1024];
static char stacks[1024][STACK];
static unsigned current;
static std::function<void()> body;

static void pause(Stop stop) {
    threads[current].stop = stop;
    swapcontext(&threads[current].context, &scheduler);
}

// Each gives false if threads that must move together stop at different places.
static bool run_warp(unsigned first, unsigned end) {
    do {
        for (current = first; current < end; current++) {
            threadIdx = {current % blockDim.x, current / blockDim.x};
            swapcontext(&scheduler, &threads[current].context);
            if (threads[current].stop != threads[first].stop) return false;
        }
    } while (threads[first].stop == SHUFFLE);
    return true;
}

static bool run_block(unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        getcontext(&threads[i].context);
        threads[i].context.uc_stack.ss_sp = stacks[i];
        threads[i].context.uc_stack.ss_size = STACK;
        makecontext(&threads[i].context, +[] { body(), pause(DONE); }, 0);
    }
    do {
        for (unsigned first = 0; first < count; first += 32)
            if (!run_warp(first, first + 32) || threads[first].stop != threads[0].stop) return false;
    } while (threads[0].stop == BARRIER);
    return true;
}

// Arguments come as CUDA takes them: a pointer to the bytes of each. Their kinds are checked too.
template <class... A>
static const char* launch(void (*kernel)(A...), unsigned blocks, unsigned x, unsigned y,
                          void** values, const char* kinds) {
    const char wanted[] = {(std::is_pointer_v<A> ? 'p' : sizeof(A) != 8 ? '?' : std::is_integral_v<A> ? 'i' : 'f')..., 0};
    if (strcmp(wanted, kinds)) return "The arguments do not match the kernel's parameters.";
    if (!blocks || !x || x * y > 1024 || x * y % 32) return "The launch has a bad size.";
    body = [&] {
        [&]<size_t... I>(std::index_sequence<I...>) { kernel(*(A*)values[I]...); }(std::index_sequence_for<A...>{});
    };
    blockDim = {x, y}, gridDim = {blocks, 1};
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        if (!run_block(x * y)) return "Threads diverged at a shuffle or a barrier.";
    return nullptr;
}
}  // namespace host

static void __syncthreads() { host::pause(host::BARRIER); }

template <class T> static T __shfl_xor_sync(unsigned, T x, int gap) {
    memcpy(host::threads[host::current].offered, &x, sizeof x);
    host::pause(host::SHUFFLE);
    memcpy(&x, host::threads[host::current ^ gap].offered, sizeof x);
    host::pause(host::SHUFFLE);
    return x;
}
