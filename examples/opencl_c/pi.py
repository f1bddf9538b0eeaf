"""Compute pi as the integral of 4 / (1 + x^2) over [0, 1], with a reduction in local memory."""

import math

import numpy as np

import cl_core as cl

SOURCE = """
kernel void integrate(int steps_per_item, float step, local float *sums, global float *group_sums)
{
    int item = get_local_id(0);
    int first = get_global_id(0) * steps_per_item;
    float sum = 0.0f;
    for (int i = first; i < first + steps_per_item; i++) {
        float x = (i + 0.5f) * step;
        sum += 4.0f / (1.0f + x * x);
    }
    sums[item] = sum;

    for (int active = get_local_size(0) / 2; active > 0; active /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < active) sums[item] += sums[item + active];
    }
    if (item == 0) group_sums[get_group_id(0)] = sums[0];
}
"""


def main() -> None:
    integrate = cl.Program(SOURCE).kernel("integrate")
    group_size = 2 ** int(math.log2(min(256, integrate.max_work_group_size)))
    items, steps_per_item = 1 << 16, 64
    step = 1 / (items * steps_per_item)

    group_sums = cl.Buffer(items // group_size, np.float32, access="w")
    scratch = cl.LocalMemory(group_size, np.float32)
    with cl.Queue(timing=True):
        event = integrate(steps_per_item, step, scratch, group_sums, global_size=items, local_size=group_size)
    pi = group_sums.to_host().sum(dtype=np.float64) * step

    np.testing.assert_allclose(pi, math.pi, rtol=1e-6)
    print(f"pi = {pi:.7f} from {items * steps_per_item:,} steps, in {event.duration * 1e3:.2f} ms.")


if __name__ == "__main__":
    main()
