"""The format and the limits of each algorithm, which its correct and faulty targets share."""

PREFILL = {"kv_heads": (1, 8), "group": (1, 8), "queries": (1, 2048), "past": (0, 2048), "d": (1, 128)}
RECURRENT = {"heads": (1, 32), "seq": (1, 1024), "dk": (1, 128), "dv": (1, 128)}

ATTENTION = {"dtypes": ["float16"], "limits": PREFILL}
ATTENTION_BACKWARD = {"dtypes": ["bfloat16"], "limits": PREFILL}
SINKS = {"dtypes": ["bfloat16"], "limits": {"heads": (1, 64), "seq": (1, 2048), "d": (1, 128)}}
DECODE = {"dtypes": ["float16"], "limits": {"kv_heads": (1, 8), "group": (1, 64), "capacity": (1, 4096), "d": (1, 128)}}
SCAN = {"dtypes": ["bfloat16"], "limits": RECURRENT}
LINEAR = {"dtypes": ["float16"], "limits": {"k": (1, 16384)}}
MLP = {"dtypes": ["bfloat16"], "limits": {"hidden": (1, 4096), "inner": (1, 16384)}}
NORM = {"dtypes": ["float16"], "limits": {"hidden": (1, 8192)}}
LOSS = {"dtypes": ["bfloat16"], "limits": {"hidden": (1, 4096), "vocab": (1, 65536)}}
