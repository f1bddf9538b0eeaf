"""Show the devices, check both vector adds, and render the Mandelbrot set. The argument names the PNG."""

import mandelbrot
import vector_add
from opencl_c import vector_add as vector_add_in_c

import cl_core as cl

if __name__ == "__main__":
    cl.versioninfo()
    print()
    vector_add_in_c.main()
    vector_add.main()
    mandelbrot.main()
