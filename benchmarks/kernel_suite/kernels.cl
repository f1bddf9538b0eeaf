// The kernels by hand, with no checks. Each gets the length of its first array last.
// INDEX (int or long) and HINT (a vector width) are whatever is fastest for that kernel on the device.

HINT kernel void saxpy(float a, global const float *x, global float *y, int n)
{
    INDEX i = get_global_id(0);
    y[i] = a * x[i] + y[i];
}

HINT kernel void saxpy_masked(float a, global const float *x, global float *y, int n)
{
    INDEX i = get_global_id(0);
    if (i < n)
        y[i] = a * x[i] + y[i];
}

HINT kernel void wave(global const float *x, global float *y, int n)
{
    INDEX i = get_global_id(0);
    float v = x[i];
    y[i] = exp(-v * v) * sin(v) + sqrt(v);
}

HINT kernel void all_pairs(global const float *positions, global float *forces, int n)
{
    INDEX i = get_global_id(0);
    float x = positions[3 * i], y = positions[3 * i + 1], z = positions[3 * i + 2];
    float fx = 0, fy = 0, fz = 0;
    for (INDEX j = 0; j < n; j++) {
        float dx = positions[3 * j] - x, dy = positions[3 * j + 1] - y, dz = positions[3 * j + 2] - z;
        float square = dx * dx + dy * dy + dz * dz + SOFTENING;
        float weight = 1 / (square * sqrt(square));
        fx += dx * weight;
        fy += dy * weight;
        fz += dz * weight;
    }
    forces[3 * i] = fx;
    forces[3 * i + 1] = fy;
    forces[3 * i + 2] = fz;
}

HINT kernel void mandelbrot(float step, int limit, global int *counts, int n)
{
    INDEX i = get_global_id(1), j = get_global_id(0);
    float real = -2 + j * step, imaginary = -1.5f + i * step;
    float x = 0, y = 0;
    int count = 0;
    while (count < limit && x * x + y * y <= 4) {
        float next = x * x - y * y + real;
        y = 2 * x * y + imaginary;
        x = next;
        count++;
    }
    counts[i * n + j] = count;
}

HINT kernel void stencil(global const float *u, global float *out, int n)
{
    INDEX i = get_global_id(1), j = get_global_id(0), at = i * n + j;
    if ((0 < i) & (i < n - 1) & (0 < j) & (j < n - 1))
        out[at] = u[at - n] + u[at + n] + u[at - 1] + u[at + 1] - 4 * u[at];
}

HINT kernel void transpose(global const float *a, global float *out, int n)
{
    local float tile[TILE][TILE + 1];
    INDEX top = get_group_id(1) * TILE, left = get_group_id(0) * TILE;
    INDEX row = get_local_id(1), column = get_local_id(0);
    for (INDEX k = 0; k < TILE; k += TILE_ROWS)
        tile[row + k][column] = a[(top + row + k) * n + left + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (INDEX k = 0; k < TILE; k += TILE_ROWS)
        out[(left + row + k) * n + top + column] = tile[column][row + k];
}

HINT kernel void histogram(global const float *x, global int *counts, int n)
{
    int mine[BINS] = {0};
    INDEX i = get_global_id(0), chunk = n / get_global_size(0);
    for (INDEX k = i * chunk; k < (i + 1) * chunk; k++)
        mine[(int)(x[k] * BINS)]++;
    for (INDEX place = 0; place < BINS; place++)
        atomic_add(&counts[place], mine[place]);
}

HINT kernel void histogram_shared(global const float *x, global int *counts, int n)
{
    local int shared[BINS];
    INDEX place = get_local_id(0);
    shared[place] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (INDEX k = get_global_id(0); k < n; k += get_global_size(0))
        atomic_inc(&shared[(int)(x[k] * BINS)]);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&counts[place], shared[place]);
}

HINT kernel void sparse(global const int *starts, global const int *columns, global const float *values,
                        global const float *x, global float *y, int n)
{
    INDEX i = get_global_id(0), end = starts[i + 1];
    float total = 0;
    for (INDEX k = starts[i]; k < end; k++)
        total += values[k] * x[columns[k]];
    y[i] = total;
}

HINT kernel void cell_lists(global const float *positions, global const int *starts, int side,
                            global float *forces, int n)
{
    INDEX i = get_global_id(0);
    float px = positions[3 * i], py = positions[3 * i + 1], pz = positions[3 * i + 2];
    INDEX x = px, y = py, z = pz;
    float fx = 0, fy = 0, fz = 0;
    for (INDEX a = max(x - 1, (INDEX)0); a < min(x + 2, (INDEX)side); a++)
        for (INDEX b = max(y - 1, (INDEX)0); b < min(y + 2, (INDEX)side); b++) {
            INDEX row = (a * side + b) * side, end = starts[row + min(z + 2, (INDEX)side)];
            for (INDEX j = starts[row + max(z - 1, (INDEX)0)]; j < end; j++) {
                float dx = px - positions[3 * j], dy = py - positions[3 * j + 1], dz = pz - positions[3 * j + 2];
                float square = dx * dx + dy * dy + dz * dz;
                if (0 < square && square < 1) {
                    float weight = 1 / sqrt(square) - 1;
                    fx += dx * weight;
                    fy += dy * weight;
                    fz += dz * weight;
                }
            }
        }
    forces[3 * i] = fx;
    forces[3 * i + 1] = fy;
    forces[3 * i + 2] = fz;
}
