"""Opens an export in its real consumer, and prints each answer as one line of JSON.

Usage: analyse.py duckdb SQL... | analyse.py hta FOLDER | analyse.py bandwidth FOLDER
"""

import json
import sys

if sys.argv[1] == "duckdb":
    import duckdb

    for sql in sys.argv[2:]:
        print(json.dumps(duckdb.execute(sql).fetchall()))
else:
    from hta.trace_analysis import TraceAnalysis

    analysis = TraceAnalysis(trace_dir=sys.argv[2])
    if sys.argv[1] == "bandwidth":
        print(analysis.get_memory_bw_summary()["memory_bw_gbps"].reset_index().to_json(orient="records"))
        sys.exit()
    launches = analysis.get_cuda_kernel_launch_stats(ranks=list(analysis.t.traces), visualize=False)
    kernels = analysis.get_gpu_kernel_breakdown(visualize=False, duration_ratio=1, include_memory_kernels=True)[1]
    for frame in (analysis.get_temporal_breakdown(visualize=False), kernels, *launches.values()):
        print(frame.to_json(orient="records"))
