"""Show the devices, check `jit` and both vector adds, and draw the Mandelbrot set into a PNG."""

import heat
import mandelbrot
import vector_add
from opencl_c import vector_add as vector_add_in_c

import cl_core as cl

if __name__ == "__main__":
    cl.versioninfo()
    print()
    heat.main()
    vector_add_in_c.main()
    vector_add.main()
    mandelbrot.main()
