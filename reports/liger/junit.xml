<?xml version="1.0" encoding="utf-8"?>
<testsuites name="auditor" tests="112" failures="32" errors="0" time="624.7">
  <testsuite name="auditor" tests="112" failures="32" errors="0" time="624.7" skipped="80" timestamp="2026-12-31T11:39:36+00:00">
    <properties>
      <property name="seed" value="1" />
      <property name="device" value="NVIDIA H200" />
      <property name="complete" value="True" />
      <property name="fail_on" value="wrong,edge,precision" />
      <property name="headline" value="Do not merge: 46 new findings (26 wrong, 12 edge, 8 precision), in a partial run: 112 of 112 sweeps fell short, the least at 3%" />
    </properties>
    <testcase classname="examples/liger/linear.py::fused_linear_cross_entropy" name="float32" time="10.53">
      <skipped message="only 9% of its sweep ran">only 9% of its sweep ran</skipped>
      <system-out>cases 100, swept 9%, declined 0, constrained 62%, error/bound 0.0378, median ULP 0.571, Frobenius 4.39e-08, reference 4.61e-08
only 9% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/linear.py::fused_linear_cross_entropy" name="bfloat16" time="11.5">
      <skipped message="only 9% of its sweep ran">only 9% of its sweep ran</skipped>
      <system-out>cases 100, swept 9%, declined 0, constrained 56%, error/bound 0.0874, median ULP 4209, Frobenius 0.000317, reference 0.000317
only 9% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/linear.py::fused_linear_cross_entropy.backward" name="float32" time="15.82">
      <skipped message="only 8% of its sweep ran">only 8% of its sweep ran</skipped>
      <system-out>cases 100, swept 8%, declined 0, constrained 93%, error/bound 1, median ULP 0.589, Frobenius 1.73e-06, reference 1.73e-06
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/linear.py::fused_linear_cross_entropy.backward" name="bfloat16" time="16.87">
      <failure message="new [wrong] exception: raises RuntimeError when vocab = 1 and (weight is in column-major order, or is broadcast along axis -2); only 8% of its sweep ran">FAIL  examples/liger/linear.py::fused_linear_cross_entropy.backward  bfloat16  [wrong]  exception: raises RuntimeError when vocab = 1 and (weight is in column-major order, or is broadcast along axis -2)

  x = [[0, 0], [0, 0]]   weight = [[0, 0]]   labels = [0, 0]   grad_output = 0   reduction = sum
  weight is in column-major order: strides (1, 1)
  RuntimeError: CUDA error: CUBLAS_STATUS_INVALID_VALUE when calling `cublasLtMatmulAlgoGetHeuristic( ltHandle, computeDesc.descriptor(), Adesc.descriptor(), Bdesc.descriptor(), Cdesc.descriptor(), Cdesc.descriptor(), preference.descriptor(), 1, &amp;heuristicResult, &amp;returnedResult)` (fused_linear_cross_entropy.py, line 364)
  it passes when vocab = 2
  it fails at vocab = 1, but not at 2, 3, 4 and 18 more up to 256
  if the kernel is not meant to take such cases, declare limits={"vocab": (2, None)}

  replay   auditor replay reports/liger/cases/fused_linear_cross_entropy.backward-bfloat16-6096.json</failure>
      <system-out>cases 100, swept 8%, declined 0, constrained 39%, error/bound 0.464, median ULP 0.393, Frobenius 0.00716, reference 0.00677
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/linear.py::fused_linear_kl_div" name="float32" time="7.21">
      <failure message="new [wrong] nonfinite: wrong even on the simplest input; no size, layout, kind of value or lower precision that was tried explains it; only 8% of its sweep ran">FAIL  examples/liger/linear.py::fused_linear_kl_div  float32  [wrong]  nonfinite: wrong even on the simplest input; no size, layout, kind of value or lower precision that was tried explains it

  x = [[0]]   weight = [[0]]   p = [[0]]
  out   got nan   true 0   the contract allows only 0

  replay   auditor replay reports/liger/cases/fused_linear_kl_div-float32-4731.json</failure>
      <system-out>cases 100, swept 8%, declined 0, constrained 63%, error/bound inf, median ULP 0.562, Frobenius 4.03e-08, reference 2.69e-08
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/linear.py::fused_linear_kl_div" name="bfloat16" time="7.19">
      <failure message="new [wrong] nonfinite: wrong even on the simplest input; no size, layout, kind of value or lower precision that was tried explains it; only 8% of its sweep ran">FAIL  examples/liger/linear.py::fused_linear_kl_div  bfloat16  [wrong]  nonfinite: wrong even on the simplest input; no size, layout, kind of value or lower precision that was tried explains it

  x = [[0]]   weight = [[0]]   p = [[0]]
  out   got nan   true 0   the contract allows only 0

  replay   auditor replay reports/liger/cases/fused_linear_kl_div-bfloat16-5d02.json</failure>
      <system-out>cases 100, swept 8%, declined 0, constrained 54%, error/bound inf, median ULP 3989, Frobenius 0.000297, reference 0.000297
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/linear.py::fused_linear_kl_div.backward" name="float32" time="9.61">
      <skipped message="only 8% of its sweep ran">only 8% of its sweep ran</skipped>
      <system-out>cases 100, swept 8%, declined 0, constrained 81%, error/bound 0.188, median ULP 1.04, Frobenius 2.56e-06, reference 2.57e-06
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/linear.py::fused_linear_kl_div.backward" name="bfloat16" time="11.43">
      <failure message="new [wrong] exception: raises RuntimeError when vocab = 1 and (weight is in column-major order, or is broadcast along axis -2); only 8% of its sweep ran">FAIL  examples/liger/linear.py::fused_linear_kl_div.backward  bfloat16  [wrong]  exception: raises RuntimeError when vocab = 1 and (weight is in column-major order, or is broadcast along axis -2)

  x = [[0, 0], [0, 0]]   weight = [[0, 0]]   p = [[0], [0]]   grad_output = 0
  weight is in column-major order: strides (1, 1)
  RuntimeError: CUDA error: CUBLAS_STATUS_INVALID_VALUE when calling `cublasLtMatmulAlgoGetHeuristic( ltHandle, computeDesc.descriptor(), Adesc.descriptor(), Bdesc.descriptor(), Cdesc.descriptor(), Cdesc.descriptor(), preference.descriptor(), 1, &amp;heuristicResult, &amp;returnedResult)` (fused_linear_kl_div.py, line 292)
  it passes when vocab = 2
  it fails at vocab = 1, but not at 2, 3, 4 and 15 more up to 128
  if the kernel is not meant to take such cases, declare limits={"vocab": (2, None)}

  replay   auditor replay reports/liger/cases/fused_linear_kl_div.backward-bfloat16-96d1.json</failure>
      <system-out>cases 100, swept 8%, declined 0, constrained 42%, error/bound 0.753, median ULP 0.431, Frobenius 0.00836, reference 0.0085
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/linear.py::fused_linear_jsd" name="float32" time="10.09">
      <skipped message="only 7% of its sweep ran">only 7% of its sweep ran</skipped>
      <system-out>cases 100, swept 7%, declined 0, constrained 38%, error/bound 0.349, median ULP 0.846, Frobenius 7.51e-08, reference 4.07e-08
only 7% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/linear.py::fused_linear_jsd" name="bfloat16" time="9.08">
      <skipped message="only 7% of its sweep ran">only 7% of its sweep ran</skipped>
      <system-out>cases 100, swept 7%, declined 0, constrained 4%, error/bound 1.16e-07, median ULP 1.02, Frobenius 9.7e-08, reference 3.51e-05
only 7% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/linear.py::fused_linear_jsd.backward" name="float32" time="8.04">
      <failure message="new [wrong] inaccurate: slightly wrong grad_x and grad_weight when teacher_weight or teacher_x holds a value of size 16 or more or weight holds a NaN; new [wrong] nonfinite: wrong grad_weight when teacher_x holds a value of size 16 or more or weight holds a NaN; new [edge] nonfinite: wrong grad_x and grad_weight when weight holds a NaN; only 7% of its sweep ran">FAIL  examples/liger/linear.py::fused_linear_jsd.backward  float32  [wrong]  inaccurate: slightly wrong grad_x and grad_weight when teacher_weight or teacher_x holds a value of size 16 or more or weight holds a NaN

  x = [[1]]   weight = [[0], [1]]   teacher_x = [[32]]   teacher_weight = [[-2], [1.25]]
  grad_output = 1
  grad_weight[0,0]   got 0.0681405   true 0.084739232435   the contract allows 0.08471226 to 0.08476621
  it passes when the large values in teacher_x are scaled to near 1

  replay   auditor replay reports/liger/cases/fused_linear_jsd.backward-float32-3c5c.json

FAIL  examples/liger/linear.py::fused_linear_jsd.backward  float32  [wrong]  nonfinite: wrong grad_weight when teacher_x holds a value of size 16 or more or weight holds a NaN

  x = [[1]]   weight = [[0], [nan]]   teacher_x = [[0]]   teacher_weight = [[0], [0]]   grad_output = 1
  grad_weight[0,0]   got 0   true nan   the contract allows only nan
  it passes when each NaN in weight is replaced by 1

  replay   auditor replay reports/liger/cases/fused_linear_jsd.backward-float32-5660.json

FAIL  examples/liger/linear.py::fused_linear_jsd.backward  float32  [edge]  nonfinite: wrong grad_x and grad_weight when weight holds a NaN

  x = [[0, 1]]   weight = [[0, 0], [1, nan]]   teacher_x = [[0, 0]]   teacher_weight = [[0, 0], [0, 0]]
  grad_output = 1
  grad_x[0,0]   got 0   true nan   the contract allows only nan
  it passes when each NaN in weight is replaced by 1

  replay   auditor replay reports/liger/cases/fused_linear_jsd.backward-float32-f85b.json</failure>
      <system-out>cases 100, swept 7%, declined 0, constrained 26%, error/bound inf, median ULP 110500, Frobenius 1.08e-05, reference 3.97e-05
only 7% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/linear.py::fused_linear_jsd.backward" name="bfloat16" time="12.37">
      <failure message="new [wrong] exception: raises RuntimeError when vocab = 1 and (weight is in column-major order, or is broadcast along axis -2); only 7% of its sweep ran">FAIL  examples/liger/linear.py::fused_linear_jsd.backward  bfloat16  [wrong]  exception: raises RuntimeError when vocab = 1 and (weight is in column-major order, or is broadcast along axis -2)

  x = [[0, 0], [0, 0]]   weight = [[0, 0]]   teacher_x = [[0, 0], [0, 0]]   teacher_weight = [[0, 0]]
  grad_output = 0   weight is in column-major order: strides (1, 1)
  RuntimeError: CUDA error: CUBLAS_STATUS_INVALID_VALUE when calling `cublasLtMatmulAlgoGetHeuristic( ltHandle, computeDesc.descriptor(), Adesc.descriptor(), Bdesc.descriptor(), Cdesc.descriptor(), Cdesc.descriptor(), preference.descriptor(), 1, &amp;heuristicResult, &amp;returnedResult)` (fused_linear_jsd.py, line 402)
  it passes when vocab = 2
  it fails at vocab = 1, but not at 2, 3, 4 and 12 more up to 64
  if the kernel is not meant to take such cases, declare limits={"vocab": (2, None)}

  replay   auditor replay reports/liger/cases/fused_linear_jsd.backward-bfloat16-5b25.json</failure>
      <system-out>cases 100, swept 7%, declined 0, constrained 0.4%, error/bound 0.0838, median ULP 5.8, Frobenius 0.00285, reference 0.0954
only 7% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/linear.py::mlp" name="bfloat16" time="24.38">
      <skipped message="only 5% of its sweep ran; 5 cases declined: its autotuner would not choose this configuration for these arguments">only 5% of its sweep ran; 5 cases declined: its autotuner would not choose this configuration for these arguments</skipped>
      <system-out>cases 95, swept 5%, declined 5, constrained 35%, error/bound 0.201, median ULP 0.43, Frobenius 0.00229, reference 0.00373
only 5% of its sweep ran; 5 cases declined: its autotuner would not choose this configuration for these arguments</system-out>
    </testcase>
    <testcase classname="examples/liger/linear.py::mlp.backward" name="bfloat16" time="55.16">
      <failure message="new [wrong] exception: raises ValueError when grad_output is in column-major order, or has axis -2 then -3 innermost, or in 5 other layouts; only 3% of its sweep ran; 13 cases declined: its autotuner would not choose this configuration for these arguments; 9 cases declined: too slow">FAIL  examples/liger/linear.py::mlp.backward  bfloat16  [wrong]  exception: raises ValueError when grad_output is in column-major order, or has axis -2 then -3 innermost, or in 5 other layouts

  batch = 1, seq = 1, hidden = 8, inner = 8   x = [[[0 ×8]]]   gate = [[0 ×8] ×8]   up = [[0 ×8] ×8]
  down = [[0 ×8] ×8]   grad_output = [[[0 ×8]]]
  grad_output is in column-major order: strides (8, 1, 1)
  ValueError: Tensor does not meet TMA descriptor requirements:last stride must be 1, and all stride*elem_size must be multiple of 16.Got strides=(8, 1, 1), elem_size=2 (mlp.py, line 433)
  it passes when grad_output is contiguous
  it fails when grad_output is in column-major order, or has axis -2 then -3 innermost, or has axis -3 innermost, or has axis -3 then -2 innermost, or has its lines padded by 1, or has a gap of 1 between matrices, or is broadcast along axis -1
  if the kernel is not meant to take such cases, declare layouts={"grad_output": "contiguous"}

  replay   auditor replay reports/liger/cases/mlp.backward-bfloat16-139d.json</failure>
      <system-out>cases 78, swept 3%, declined 22, constrained 18%, error/bound 0.291, median ULP 0.463, Frobenius 0.00281, reference 0.00413
only 3% of its sweep ran; 13 cases declined: its autotuner would not choose this configuration for these arguments; 9 cases declined: too slow</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::neighborhood_attention" name="float32" time="36.02">
      <skipped message="only 8% of its sweep ran">only 8% of its sweep ran</skipped>
      <system-out>cases 100, swept 8%, declined 0, constrained 61%, error/bound 0.838, median ULP 11520, Frobenius 0.00106, reference 2.28e-07
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::neighborhood_attention" name="bfloat16" time="34.46">
      <skipped message="only 8% of its sweep ran">only 8% of its sweep ran</skipped>
      <system-out>cases 100, swept 8%, declined 0, constrained 61%, error/bound 0.683, median ULP 0.419, Frobenius 0.00269, reference 0.00269
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::neighborhood_attention.backward" name="float32" time="67.22">
      <skipped message="only 7% of its sweep ran; 1 case declined: too slow">only 7% of its sweep ran; 1 case declined: too slow</skipped>
      <system-out>cases 99, swept 7%, declined 1, constrained 33%, error/bound 0.805, median ULP 14510, Frobenius 0.00153, reference 3.48e-07
only 7% of its sweep ran; 1 case declined: too slow</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::neighborhood_attention.backward" name="bfloat16" time="61.26">
      <skipped message="only 7% of its sweep ran; 1 case declined: too slow">only 7% of its sweep ran; 1 case declined: too slow</skipped>
      <system-out>cases 99, swept 7%, declined 1, constrained 26%, error/bound 0.725, median ULP 0.592, Frobenius 0.00433, reference 0.0038
only 7% of its sweep ran; 1 case declined: too slow</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::multi_token_attention" name="float32" time="8.86">
      <skipped message="only 9% of its sweep ran; 1 case declined: too slow">only 9% of its sweep ran; 1 case declined: too slow</skipped>
      <system-out>cases 99, swept 9%, declined 1, constrained 84%, error/bound 0.179, median ULP 0.0125, Frobenius 6.37e-08, reference 6.19e-08
only 9% of its sweep ran; 1 case declined: too slow</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::multi_token_attention" name="bfloat16" time="12.69">
      <skipped message="only 9% of its sweep ran">only 9% of its sweep ran</skipped>
      <system-out>cases 100, swept 9%, declined 0, constrained 78%, error/bound 0.687, median ULP 0.00752, Frobenius 0.00207, reference 0.00207
only 9% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::multi_token_attention.backward" name="float32" time="12.97">
      <failure message="new [precision] inaccurate: flushes subnormals to zero when batch·heads·seq ≥ 1440; only 7% of its sweep ran; 1 case declined: too slow">FAIL  examples/liger/attention.py::multi_token_attention.backward  float32  [precision]  inaccurate: flushes subnormals to zero when batch·heads·seq ≥ 1440

  batch = 10, heads = 16, seq = 9   scores = [[[[0 ×9] ×9] ×16] ×10]
  weight = [[[[0, 0, 0], [0, 0, 0], [0, 0, 0]] ×16] ×16]   bias = [0 ×16]
  grad_output = [[[[0 ×9] ×9] ×16] ×9, [[[0 ×9] ×9] ×15, [[0 ×9] ×8, [0 ×8, 2^-125]]]]
  grad_weight[15,0,1,0]   got 0   true 2.9387358771e-39   the contract allows 2.916466e-39 to 2.961005e-39
  it passes when heads = 8
  the reference itself, as its own library runs it here, errs as much on this case

  replay   auditor replay reports/liger/cases/multi_token_attention.backward-float32-6cf0.json
  accept   contract=Contract(subnormals="flush", library="pytorch")</failure>
      <system-out>cases 99, swept 7%, declined 1, constrained 70%, error/bound 1.31, median ULP 0.964, Frobenius 2.29e-07, reference 2.24e-07
only 7% of its sweep ran; 1 case declined: too slow</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::multi_token_attention.backward" name="bfloat16" time="19.39">
      <skipped message="only 7% of its sweep ran; 1 case declined: too slow">only 7% of its sweep ran; 1 case declined: too slow</skipped>
      <system-out>cases 99, swept 7%, declined 1, constrained 51%, error/bound 0.716, median ULP 0.364, Frobenius 0.00506, reference 0.00355
only 7% of its sweep ran; 1 case declined: too slow</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::attn_res" name="float32" time="10.62">
      <skipped message="only 10% of its sweep ran">only 10% of its sweep ran</skipped>
      <system-out>cases 100, swept 10%, declined 0, constrained 83%, error/bound 0.0333, median ULP 2.79e-09, Frobenius 3.03e-08, reference 3.14e-08
only 10% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::attn_res" name="bfloat16" time="12.63">
      <skipped message="only 10% of its sweep ran">only 10% of its sweep ran</skipped>
      <system-out>cases 100, swept 10%, declined 0, constrained 17%, error/bound 0.511, median ULP 0.377, Frobenius 0.00395, reference 0.00395
only 10% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::attn_res.backward" name="float32" time="37.59">
      <skipped message="only 7% of its sweep ran">only 7% of its sweep ran</skipped>
      <system-out>cases 100, swept 7%, declined 0, constrained 70%, error/bound 0.0999, median ULP 1.02, Frobenius 9.2e-07, reference 9.73e-08
only 7% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::attn_res.backward" name="bfloat16" time="40.09">
      <skipped message="only 7% of its sweep ran">only 7% of its sweep ran</skipped>
      <system-out>cases 100, swept 7%, declined 0, constrained 14%, error/bound 0.574, median ULP 0.334, Frobenius 0.00285, reference 0.0028
only 7% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::mhc_post_res" name="float32" time="30.86">
      <skipped message="only 12% of its sweep ran">only 12% of its sweep ran</skipped>
      <system-out>cases 100, swept 12%, declined 0, constrained 98%, error/bound 0.429, median ULP 0.416, Frobenius 4.42e-08, reference 4.66e-08
only 12% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::mhc_post_res" name="bfloat16" time="29.66">
      <skipped message="only 12% of its sweep ran">only 12% of its sweep ran</skipped>
      <system-out>cases 100, swept 12%, declined 0, constrained 75%, error/bound 0.502, median ULP 0.25, Frobenius 0.00166, reference 0.00166
only 12% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::mhc_post_res.backward" name="float32" time="279.42">
      <failure message="new [precision] inaccurate: flushes subnormals to zero; only 10% of its sweep ran; 2 cases declined: too slow">FAIL  examples/liger/attention.py::mhc_post_res.backward  float32  [precision]  inaccurate: flushes subnormals to zero

  tokens = 1, d = 1   x = [[[0] ×4]]   update = [[2^-129]]   shares = [[0 ×4]]   mixing = [[[0 ×4] ×4]]
  grad_output = [[[0], [0], [0], [1]]]
  grad_shares[0,3]   got 0   true 1.4693679385e-39   the contract allows only 2^-129
  it passes when the subnormal values in update are scaled up

  replay   auditor replay reports/liger/cases/mhc_post_res.backward-float32-2a86.json
  accept   contract=Contract(subnormals="flush")</failure>
      <system-out>cases 98, swept 10%, declined 2, constrained 97%, error/bound 1910, median ULP 0.458, Frobenius 1.34e-07, reference 1.12e-06
only 10% of its sweep ran; 2 cases declined: too slow</system-out>
    </testcase>
    <testcase classname="examples/liger/attention.py::mhc_post_res.backward" name="bfloat16" time="226.87">
      <failure message="new [precision] inaccurate: flushes subnormals to zero; only 10% of its sweep ran; 9 cases declined: too slow">FAIL  examples/liger/attention.py::mhc_post_res.backward  bfloat16  [precision]  inaccurate: flushes subnormals to zero

  tokens = 1, d = 1   x = [[[0] ×4]]   update = [[2^-131]]   shares = [[0 ×4]]   mixing = [[[0 ×4] ×4]]
  grad_output = [[[0], [0], [0], [1]]]
  grad_shares[0,3]   got 0   true 3.6734198463e-40   off by 2.621e+05 ULP, where the contract allows 0
  it passes when the subnormal values in update are scaled up

  replay   auditor replay reports/liger/cases/mhc_post_res.backward-bfloat16-79d7.json
  accept   contract=Contract(subnormals="flush")</failure>
      <system-out>cases 91, swept 10%, declined 9, constrained 99%, error/bound 1.68e+07, median ULP 0.251, Frobenius 0.00167, reference 0.00167
only 10% of its sweep ran; 9 cases declined: too slow</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::cross_entropy" name="float32" time="10.09">
      <skipped message="only 19% of its sweep ran">only 19% of its sweep ran</skipped>
      <system-out>cases 100, swept 19%, declined 0, constrained 31%, error/bound 0.0816, median ULP 0.41, Frobenius 5.26e-08, reference 4.14e-08
only 19% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::cross_entropy" name="bfloat16" time="11.05">
      <skipped message="only 19% of its sweep ran">only 19% of its sweep ran</skipped>
      <system-out>cases 100, swept 19%, declined 0, constrained 31%, error/bound 0.5, median ULP 0.278, Frobenius 0.00196, reference 0.00196
only 19% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::cross_entropy.backward" name="float32" time="21.82">
      <failure message="new [wrong] inaccurate: wrong grad_logits when logits is in column-major order, or has a step of 2 between elements; only 16% of its sweep ran">FAIL  examples/liger/losses.py::cross_entropy.backward  float32  [wrong]  inaccurate: wrong grad_logits when logits is in column-major order, or has a step of 2 between elements

  logits = [[0, 0], [0, 0]]   labels = [0, 0]   grad_output = [0, 1]   reduction = none
  smoothing = 0.0   cap = None   logits is in column-major order: strides (1, 2)
  grad_logits[1,1]   got 0   true 0.5   the contract allows 0.49999857 to 0.50000143
  it passes when logits is contiguous

  replay   auditor replay reports/liger/cases/cross_entropy.backward-float32-72c8.json</failure>
      <system-out>cases 100, swept 16%, declined 0, constrained 86%, error/bound inf, median ULP 1.24, Frobenius 5.8e-08, reference 3.15e-08
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::cross_entropy.backward" name="bfloat16" time="23.52">
      <failure message="new [wrong] inaccurate: wrong grad_logits when logits is in column-major order, or has a step of 2 between elements; new [precision] inaccurate: errs as if it stored each step in bfloat16; only 16% of its sweep ran">FAIL  examples/liger/losses.py::cross_entropy.backward  bfloat16  [wrong]  inaccurate: wrong grad_logits when logits is in column-major order, or has a step of 2 between elements

  logits = [[0, 0], [0, 0]]   labels = [0, 0]   grad_output = [0, 1]   reduction = none
  smoothing = 0.0   cap = None   logits is in column-major order: strides (1, 2)
  grad_logits[1,1]   got 0   true 0.5   off by 128 ULP, where the contract allows 5
  it passes when logits is contiguous

  replay   auditor replay reports/liger/cases/cross_entropy.backward-bfloat16-e5bd.json

FAIL  examples/liger/losses.py::cross_entropy.backward  bfloat16  [precision]  inaccurate: errs as if it stored each step in bfloat16

  logits = [[2, -2]]   labels = [0]   grad_output = [1.5]   reduction = none   smoothing = 0.0
  cap = None
  grad_logits[0,1]   got 0.02685546875   true 0.0269793   off by 1.015 ULP, where the contract allows 0.01455
  it passes when vocab = 1

  replay   auditor replay reports/liger/cases/cross_entropy.backward-bfloat16-35e2.json
  accept   contract=Contract(extra_roundings=1)</failure>
      <system-out>cases 100, swept 16%, declined 0, constrained 52%, error/bound inf, median ULP 0.303, Frobenius 0.000175, reference 0.00017
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::kl_div" name="float32" time="4.02">
      <skipped message="only 16% of its sweep ran">only 16% of its sweep ran</skipped>
      <system-out>cases 100, swept 16%, declined 0, constrained 99.7%, error/bound 0.42, median ULP 0.21, Frobenius 2.08e-08, reference 2.08e-08
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::kl_div" name="bfloat16" time="6.18">
      <skipped message="only 16% of its sweep ran">only 16% of its sweep ran</skipped>
      <system-out>cases 100, swept 16%, declined 0, constrained 99.7%, error/bound 0.403, median ULP 0.22, Frobenius 2.16e-08, reference 3.65e-08
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::kl_div.backward" name="float32" time="6.07">
      <skipped message="only 14% of its sweep ran">only 14% of its sweep ran</skipped>
      <system-out>cases 100, swept 14%, declined 0, constrained 99.9%, error/bound 0.494, median ULP 0.251, Frobenius 2.53e-08, reference 2.53e-08
only 14% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::kl_div.backward" name="bfloat16" time="5.41">
      <skipped message="only 14% of its sweep ran">only 14% of its sweep ran</skipped>
      <system-out>cases 100, swept 14%, declined 0, constrained 99.9%, error/bound 0.5, median ULP 0.25, Frobenius 0.00166, reference 0.00166
only 14% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::jsd" name="float32" time="5.18">
      <skipped message="only 11% of its sweep ran">only 11% of its sweep ran</skipped>
      <system-out>cases 100, swept 11%, declined 0, constrained 96%, error/bound 0.015, median ULP 0.441, Frobenius 3.33e-08, reference 3.58e-08
only 11% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::jsd" name="bfloat16" time="4.97">
      <skipped message="only 11% of its sweep ran">only 11% of its sweep ran</skipped>
      <system-out>cases 100, swept 11%, declined 0, constrained 96%, error/bound 0.489, median ULP 0.313, Frobenius 0.00157, reference 0.00157
only 11% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::jsd.backward" name="float32" time="2.29">
      <skipped message="only 15% of its sweep ran">only 15% of its sweep ran</skipped>
      <system-out>cases 100, swept 15%, declined 0, constrained 99%, error/bound 0.319, median ULP 2.36, Frobenius 8.35e-08, reference 1.06e-07
only 15% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::jsd.backward" name="bfloat16" time="5.11">
      <failure message="new [precision] inaccurate: errs as if it stored each step in bfloat16; only 15% of its sweep ran">FAIL  examples/liger/losses.py::jsd.backward  bfloat16  [precision]  inaccurate: errs as if it stored each step in bfloat16

  log_q = [[-0.2236328125]]   log_p = [[-1]]   grad_output = 1.5   beta = 0.5
  grad_log_q[0,0]   got 0.189453125   true 0.188704   off by 0.7676 ULP, where the contract allows 0.2324
  it passes when the negative values in log_q are made positive
  the reference itself, as its own library runs it here, errs as much on this case

  replay   auditor replay reports/liger/cases/jsd.backward-bfloat16-0320.json
  accept   contract=Contract(extra_roundings=1)</failure>
      <system-out>cases 100, swept 15%, declined 0, constrained 98%, error/bound 2, median ULP 0.302, Frobenius 0.00238, reference 0.00424
only 15% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::tvd" name="float32" time="3.47">
      <skipped message="only 16% of its sweep ran">only 16% of its sweep ran</skipped>
      <system-out>cases 100, swept 16%, declined 0, constrained 90%, error/bound 0.117, median ULP 0.343, Frobenius 3.09e-08, reference 2.68e-08
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::tvd" name="bfloat16" time="3.42">
      <skipped message="only 16% of its sweep ran">only 16% of its sweep ran</skipped>
      <system-out>cases 100, swept 16%, declined 0, constrained 99.9%, error/bound 0.981, median ULP 6727, Frobenius 0.000604, reference 4.92e-06
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::tvd.backward" name="float32" time="1.96">
      <skipped message="only 14% of its sweep ran">only 14% of its sweep ran</skipped>
      <system-out>cases 100, swept 14%, declined 0, constrained 46%, error/bound 0.5, median ULP 0, Frobenius 0, reference 0
only 14% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::tvd.backward" name="bfloat16" time="2.58">
      <failure message="new [wrong] inaccurate: slightly wrong grad_p when reduction = batchmean; only 14% of its sweep ran">FAIL  examples/liger/losses.py::tvd.backward  bfloat16  [wrong]  inaccurate: slightly wrong grad_p when reduction = batchmean

  p = [[0], [0], [0]]   q = [[0], [0], [1]]   grad_output = 1.25   reduction = batchmean
  grad_p[2,0]   got -0.208984375   true -0.208333   off by 0.6667 ULP, where the contract allows 0.3333
  it passes when reduction = sum

  replay   auditor replay reports/liger/cases/tvd.backward-bfloat16-5fab.json</failure>
      <system-out>cases 100, swept 14%, declined 0, constrained 67%, error/bound 1, median ULP 0, Frobenius 0.0503, reference 0.0503
only 14% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::fused_ce_tvd" name="float32" time="3.44">
      <skipped message="only 16% of its sweep ran">only 16% of its sweep ran</skipped>
      <system-out>cases 100, swept 16%, declined 0, constrained 37%, error/bound 0.166, median ULP 0.752, Frobenius 2.66e-07, reference 5.46e-08
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::fused_ce_tvd" name="bfloat16" time="3.59">
      <skipped message="only 16% of its sweep ran">only 16% of its sweep ran</skipped>
      <system-out>cases 100, swept 16%, declined 0, constrained 32%, error/bound 0.079, median ULP 0.679, Frobenius 2.51e-07, reference 5.89e-08
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::fused_ce_tvd.backward" name="float32" time="8.96">
      <skipped message="only 13% of its sweep ran">only 13% of its sweep ran</skipped>
      <system-out>cases 100, swept 13%, declined 0, constrained 67%, error/bound 0.344, median ULP 4.28, Frobenius 2.43e-08, reference 3.1e-08
only 13% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::fused_ce_tvd.backward" name="bfloat16" time="9.67">
      <skipped message="only 13% of its sweep ran; 1 case declined: too slow">only 13% of its sweep ran; 1 case declined: too slow</skipped>
      <system-out>cases 99, swept 13%, declined 1, constrained 59%, error/bound 0.5, median ULP 0.249, Frobenius 0.000418, reference 0.000429
only 13% of its sweep ran; 1 case declined: too slow</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::selective_log_softmax" name="float32" time="4.46">
      <skipped message="only 16% of its sweep ran">only 16% of its sweep ran</skipped>
      <system-out>cases 100, swept 16%, declined 0, constrained 12%, error/bound 0.0792, median ULP 0.381, Frobenius 5.64e-08, reference 4e-08
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/losses.py::selective_log_softmax" name="bfloat16" time="5.71">
      <skipped message="only 16% of its sweep ran">only 16% of its sweep ran</skipped>
      <system-out>cases 100, swept 16%, declined 0, constrained 11%, error/bound 0.0918, median ULP 0.457, Frobenius 5.86e-08, reference 3.94e-08
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::rms_norm" name="float32" time="4.46">
      <skipped message="only 16% of its sweep ran">only 16% of its sweep ran</skipped>
      <system-out>cases 100, swept 16%, declined 0, constrained 98%, error/bound 1, median ULP 0.512, Frobenius 6.03e-08, reference 5.52e-08
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::rms_norm" name="bfloat16" time="6.75">
      <skipped message="only 16% of its sweep ran">only 16% of its sweep ran</skipped>
      <system-out>cases 100, swept 16%, declined 0, constrained 99.6%, error/bound 0.998, median ULP 0.299, Frobenius 0.00234, reference 0.00234
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::rms_norm.backward" name="float32" time="14.48">
      <skipped message="only 11% of its sweep ran">only 11% of its sweep ran</skipped>
      <system-out>cases 100, swept 11%, declined 0, constrained 92%, error/bound 1, median ULP 0.561, Frobenius 8.15e-08, reference 7.82e-08
only 11% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::rms_norm.backward" name="bfloat16" time="13.85">
      <skipped message="only 11% of its sweep ran">only 11% of its sweep ran</skipped>
      <system-out>cases 100, swept 11%, declined 0, constrained 68%, error/bound 0.998, median ULP 0.256, Frobenius 0.00287, reference 0.00287
only 11% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::fused_add_rms_norm" name="float32" time="6.14">
      <skipped message="only 14% of its sweep ran">only 14% of its sweep ran</skipped>
      <system-out>cases 100, swept 14%, declined 0, constrained 99.7%, error/bound 1, median ULP 0.263, Frobenius 6.03e-08, reference 7.14e-08
only 14% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::fused_add_rms_norm" name="bfloat16" time="6.15">
      <skipped message="only 14% of its sweep ran">only 14% of its sweep ran</skipped>
      <system-out>cases 100, swept 14%, declined 0, constrained 99%, error/bound 0.998, median ULP 0.25, Frobenius 0.00295, reference 0.00295
only 14% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::fused_add_rms_norm.backward" name="float32" time="13.93">
      <skipped message="only 8% of its sweep ran">only 8% of its sweep ran</skipped>
      <system-out>cases 100, swept 8%, declined 0, constrained 97%, error/bound 1, median ULP 0.345, Frobenius 8.4e-08, reference 9.35e-08
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::fused_add_rms_norm.backward" name="bfloat16" time="13.25">
      <skipped message="only 8% of its sweep ran">only 8% of its sweep ran</skipped>
      <system-out>cases 100, swept 8%, declined 0, constrained 91%, error/bound 0.998, median ULP 0.257, Frobenius 0.00342, reference 0.00342
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::modulated_rms_norm" name="float32" time="10.61">
      <skipped message="only 10% of its sweep ran">only 10% of its sweep ran</skipped>
      <system-out>cases 100, swept 10%, declined 0, constrained 99.5%, error/bound 1, median ULP 0.357, Frobenius 5.87e-08, reference 6.12e-08
only 10% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::modulated_rms_norm" name="bfloat16" time="10.69">
      <skipped message="only 10% of its sweep ran">only 10% of its sweep ran</skipped>
      <system-out>cases 100, swept 10%, declined 0, constrained 98%, error/bound 1, median ULP 0.31, Frobenius 0.00269, reference 0.00334
only 10% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::modulated_rms_norm.backward" name="float32" time="18.52">
      <failure message="new [precision] inaccurate: flushes subnormals to zero; only 6% of its sweep ran">FAIL  examples/liger/norms.py::modulated_rms_norm.backward  float32  [precision]  inaccurate: flushes subnormals to zero

  x = [[[0], [2^-136]]]   weight = [1]   scale = [[0]]   shift = [[0]]   grad_output = [[[0], [1]]]
  grad_scale[0,0]   got 0   true 1.147943702e-38   the contract allows 1.1477287e-38 to 1.1481587e-38
  it passes when the subnormal values in x are scaled up

  replay   auditor replay reports/liger/cases/modulated_rms_norm.backward-float32-f7a4.json
  accept   contract=Contract(subnormals="flush")</failure>
      <system-out>cases 100, swept 6%, declined 0, constrained 79%, error/bound 3.31e+07, median ULP 0.847, Frobenius 1.1e-06, reference 2.16e-07
only 6% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::modulated_rms_norm.backward" name="bfloat16" time="18.37">
      <skipped message="only 6% of its sweep ran">only 6% of its sweep ran</skipped>
      <system-out>cases 100, swept 6%, declined 0, constrained 90%, error/bound 0.998, median ULP 0.448, Frobenius 0.00331, reference 0.00391
only 6% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::layer_norm" name="float32" time="6.03">
      <skipped message="only 15% of its sweep ran">only 15% of its sweep ran</skipped>
      <system-out>cases 100, swept 15%, declined 0, constrained 99%, error/bound 1, median ULP 0.34, Frobenius 4.61e-08, reference 4.31e-08
only 15% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::layer_norm" name="bfloat16" time="5.69">
      <skipped message="only 15% of its sweep ran">only 15% of its sweep ran</skipped>
      <system-out>cases 100, swept 15%, declined 0, constrained 99.8%, error/bound 0.999, median ULP 0.25, Frobenius 0.00167, reference 0.00167
only 15% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::layer_norm.backward" name="float32" time="12.86">
      <skipped message="only 10% of its sweep ran">only 10% of its sweep ran</skipped>
      <system-out>cases 100, swept 10%, declined 0, constrained 97%, error/bound 1, median ULP 0.46, Frobenius 8.17e-08, reference 8.48e-08
only 10% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::layer_norm.backward" name="bfloat16" time="12.78">
      <skipped message="only 10% of its sweep ran">only 10% of its sweep ran</skipped>
      <system-out>cases 100, swept 10%, declined 0, constrained 95%, error/bound 1, median ULP 0.25, Frobenius 0.00164, reference 0.00164
only 10% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::group_norm" name="float32" time="14.8">
      <failure message="new [wrong] nonfinite: wrong when x holds a value with more than 3 significant bits; only 10% of its sweep ran">FAIL  examples/liger/norms.py::group_norm  float32  [wrong]  nonfinite: wrong when x holds a value with more than 3 significant bits

  x = [[[16], [15.99609375]]]   weight = [0, 0]   bias = [0, 0]   groups = 1
  out[0,0,0]   got nan   true 0   the contract allows only 0
  it passes when the values in x have at most 3 significant bits

  replay   auditor replay reports/liger/cases/group_norm-float32-73e8.json</failure>
      <system-out>cases 100, swept 10%, declined 0, constrained 89%, error/bound inf, median ULP 0.315, Frobenius 5.02e-08, reference 4.78e-08
only 10% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::group_norm" name="bfloat16" time="5.31">
      <skipped message="only 10% of its sweep ran">only 10% of its sweep ran</skipped>
      <system-out>cases 100, swept 10%, declined 0, constrained 87%, error/bound 1, median ULP 0.252, Frobenius 0.00159, reference 0.00192
only 10% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::group_norm.backward" name="float32" time="13.98">
      <failure message="new [precision] inaccurate: flushes subnormals to zero; only 7% of its sweep ran">FAIL  examples/liger/norms.py::group_norm.backward  float32  [precision]  inaccurate: flushes subnormals to zero

  x = [[[0], [2^-138]]]   weight = [0, 0]   bias = [0, 0]   grad_output = [[[0], [1]]]   groups = 1
  grad_weight[1]   got 0   true 1.4349296275e-39   the contract allows 1.417434e-39 to 1.452425e-39

  replay   auditor replay reports/liger/cases/group_norm.backward-float32-845a.json
  accept   contract=Contract(subnormals="flush")</failure>
      <system-out>cases 100, swept 7%, declined 0, constrained 86%, error/bound 349, median ULP 0.507, Frobenius 7.12e-08, reference 8.02e-08
only 7% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::group_norm.backward" name="bfloat16" time="33.39">
      <failure message="new [precision] inaccurate: errs as if it accumulated group_norm's gradient in bfloat16, at norms.py, line 61: return F.group_norm(x, groups, weight, bias, 1e-6); only 7% of its sweep ran">FAIL  examples/liger/norms.py::group_norm.backward  bfloat16  [precision]  inaccurate: errs as if it accumulated group_norm's gradient in bfloat16, at norms.py, line 61: return F.group_norm(x, groups, weight, bias, 1e-6)

  x = [[[1.6015625], [1]]]   weight = [0, 0]   bias = [0, 0]   grad_output = [[[0], [1]]]   groups = 1
  grad_weight[1]   got -0.98828125   true -0.999994   off by 2.999 ULP, where the contract allows 0.001415
  it passes when the values in x have at most 3 significant bits
  the reference itself, as its own library runs it here, errs as much on this case

  replay   auditor replay reports/liger/cases/group_norm.backward-bfloat16-26a2.json
  accept   contract=Contract(narrowed="group_norm_reference+2 group_norm_backward in bfloat16")</failure>
      <system-out>cases 100, swept 7%, declined 0, constrained 75%, error/bound 1982, median ULP 0.407, Frobenius 0.00451, reference 0.00239
only 7% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::poly_norm" name="float32" time="2.25">
      <skipped message="only 15% of its sweep ran">only 15% of its sweep ran</skipped>
      <system-out>cases 100, swept 15%, declined 0, constrained 94%, error/bound 1, median ULP 0.323, Frobenius 7.64e-08, reference 7.8e-08
only 15% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::poly_norm" name="bfloat16" time="2.69">
      <skipped message="only 15% of its sweep ran">only 15% of its sweep ran</skipped>
      <system-out>cases 100, swept 15%, declined 0, constrained 76%, error/bound 0.995, median ULP 0.259, Frobenius 0.00167, reference 0.00167
only 15% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::poly_norm.backward" name="float32" time="8.28">
      <failure message="new [edge] nonfinite: wrong grad_x and grad_weight when grad_output holds a value of size 65536 or more; only 10% of its sweep ran">FAIL  examples/liger/norms.py::poly_norm.backward  float32  [edge]  nonfinite: wrong grad_x and grad_weight when grad_output holds a value of size 65536 or more

  x = [[2]]   weight = [0, 0, 0]   bias = 0   grad_output = [[2^126]]
  grad_x[0,0]   got nan   true 0   the contract allows only 0
  it passes when the largest values in grad_output are scaled down

  replay   auditor replay reports/liger/cases/poly_norm.backward-float32-f6be.json</failure>
      <system-out>cases 100, swept 10%, declined 0, constrained 93%, error/bound inf, median ULP 0.527, Frobenius 3.02e-07, reference 5.43e-07
only 10% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::poly_norm.backward" name="bfloat16" time="7.71">
      <failure message="new [edge] nonfinite: wrong grad_x and grad_weight when grad_output holds a value of size 65536 or more; only 10% of its sweep ran">FAIL  examples/liger/norms.py::poly_norm.backward  bfloat16  [edge]  nonfinite: wrong grad_x and grad_weight when grad_output holds a value of size 65536 or more

  x = [[2]]   weight = [0, 0, 0]   bias = 0   grad_output = [[2^126]]
  grad_x[0,0]   got nan   true 0   the contract allows only 0
  it passes when the largest values in grad_output are scaled down

  replay   auditor replay reports/liger/cases/poly_norm.backward-bfloat16-8637.json</failure>
      <system-out>cases 100, swept 10%, declined 0, constrained 98%, error/bound inf, median ULP 0.251, Frobenius 0.00213, reference 0.00252
only 10% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::dyt" name="float32" time="9.44">
      <skipped message="only 11% of its sweep ran">only 11% of its sweep ran</skipped>
      <system-out>cases 100, swept 11%, declined 0, constrained 99.9%, error/bound 0.323, median ULP 0.318, Frobenius 3.2e-08, reference 3.67e-08
only 11% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::dyt" name="bfloat16" time="8.83">
      <skipped message="only 11% of its sweep ran">only 11% of its sweep ran</skipped>
      <system-out>cases 100, swept 11%, declined 0, constrained 99.9%, error/bound 0.5, median ULP 0.25, Frobenius 0.00166, reference 0.00166
only 11% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::dyt.backward" name="float32" time="19.74">
      <failure message="new [edge] nonfinite: wrong grad_alpha when alpha holds an Inf; only 7% of its sweep ran">FAIL  examples/liger/norms.py::dyt.backward  float32  [edge]  nonfinite: wrong grad_alpha when alpha holds an Inf

  x = [[1]]   alpha = [inf]   gamma = [0]   beta = [0]   grad_output = [[0]]
  grad_alpha[0]   got nan   true 0   the contract allows only 0
  it passes when each Inf in alpha is replaced by ±1

  replay   auditor replay reports/liger/cases/dyt.backward-float32-9767.json</failure>
      <system-out>cases 100, swept 7%, declined 0, constrained 99%, error/bound inf, median ULP 0.894, Frobenius 7.39e-08, reference 6.84e-07
only 7% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/norms.py::dyt.backward" name="bfloat16" time="21.24">
      <skipped message="only 7% of its sweep ran; 1 case declined: too slow">only 7% of its sweep ran; 1 case declined: too slow</skipped>
      <system-out>cases 99, swept 7%, declined 1, constrained 91%, error/bound 0.503, median ULP 0.25, Frobenius 0.00167, reference 0.00167
only 7% of its sweep ran; 1 case declined: too slow</system-out>
    </testcase>
    <testcase classname="examples/liger/rotary.py::rope" name="float32" time="11.63">
      <skipped message="only 8% of its sweep ran">only 8% of its sweep ran</skipped>
      <system-out>cases 100, swept 8%, declined 0, constrained 99.9%, error/bound 0.475, median ULP 0.299, Frobenius 3.1e-08, reference 3.68e-08
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/rotary.py::rope" name="bfloat16" time="10.72">
      <skipped message="only 8% of its sweep ran">only 8% of its sweep ran</skipped>
      <system-out>cases 100, swept 8%, declined 0, constrained 99.9%, error/bound 1, median ULP 0.301, Frobenius 0.00203, reference 0.00242
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/rotary.py::rope.backward" name="float32" time="11.78">
      <skipped message="only 7% of its sweep ran">only 7% of its sweep ran</skipped>
      <system-out>cases 100, swept 7%, declined 0, constrained 99.6%, error/bound 0.271, median ULP 0.3, Frobenius 3.12e-08, reference 3.72e-08
only 7% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/rotary.py::rope.backward" name="bfloat16" time="14.95">
      <skipped message="only 7% of its sweep ran">only 7% of its sweep ran</skipped>
      <system-out>cases 100, swept 7%, declined 0, constrained 96%, error/bound 1, median ULP 0.299, Frobenius 0.0021, reference 0.00243
only 7% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/rotary.py::qwen2vl_mrope" name="float32" time="9.24">
      <skipped message="only 8% of its sweep ran">only 8% of its sweep ran</skipped>
      <system-out>cases 100, swept 8%, declined 0, constrained 99.9%, error/bound 0.476, median ULP 0.301, Frobenius 3.12e-08, reference 3.7e-08
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/rotary.py::qwen2vl_mrope" name="bfloat16" time="11.55">
      <skipped message="only 8% of its sweep ran">only 8% of its sweep ran</skipped>
      <system-out>cases 100, swept 8%, declined 0, constrained 99%, error/bound 1, median ULP 0.301, Frobenius 0.00205, reference 0.00248
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/rotary.py::qwen2vl_mrope.backward" name="float32" time="14.54">
      <skipped message="only 7% of its sweep ran">only 7% of its sweep ran</skipped>
      <system-out>cases 100, swept 7%, declined 0, constrained 99.8%, error/bound 0.276, median ULP 0.299, Frobenius 3.06e-08, reference 3.69e-08
only 7% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/rotary.py::qwen2vl_mrope.backward" name="bfloat16" time="14.88">
      <skipped message="only 7% of its sweep ran">only 7% of its sweep ran</skipped>
      <system-out>cases 100, swept 7%, declined 0, constrained 99.9%, error/bound 1, median ULP 0.299, Frobenius 0.00204, reference 0.0024
only 7% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/rotary.py::llama4_rope" name="float32" time="6.84">
      <failure message="new [wrong] inaccurate: wrong out[0] when seq = 1 and (q has axis -1 then -3 innermost, or has axis -3 innermost); new [wrong] inaccurate: wrong out[1] when seq = 1 and (k has axis -1 then -3 innermost, or has axis -3 innermost); new [wrong] inaccurate: wrong out[0] and out[1] when seq = 1 and q has axis -1 then -3 innermost and k has axis -1 then -3 innermost; only 9% of its sweep ran">FAIL  examples/liger/rotary.py::llama4_rope  float32  [wrong]  inaccurate: wrong out[0] when seq = 1 and (q has axis -1 then -3 innermost, or has axis -3 innermost)

  q = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]   k = [[[[0, 0]]], [[[0, 0]]]]   turns = [[[0, 0]]]
  q has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  out[0][1,0,1,1]   got 1   true 0   the contract allows only 0
  it passes when seq = 2
  it fails at seq = 1, but not at 2, 3, 4 and 26 more up to 65,536

  replay   auditor replay reports/liger/cases/llama4_rope-float32-1e4d.json

FAIL  examples/liger/rotary.py::llama4_rope  float32  [wrong]  inaccurate: wrong out[1] when seq = 1 and (k has axis -1 then -3 innermost, or has axis -3 innermost)

  q = [[[[0, 0]]], [[[0, 0]]]]   k = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]   turns = [[[0, 0]]]
  k has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  out[1][1,0,1,1]   got 1   true 0   the contract allows only 0
  it passes when seq = 2
  it fails at seq = 1, but not at 2, 3, 4 and 26 more up to 65,536

  replay   auditor replay reports/liger/cases/llama4_rope-float32-9530.json

FAIL  examples/liger/rotary.py::llama4_rope  float32  [wrong]  inaccurate: wrong out[0] and out[1] when seq = 1 and q has axis -1 then -3 innermost and k has axis -1 then -3 innermost

  q = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]   k = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]
  turns = [[[0, 0]]]   q has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  k has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  out[0][1,0,1,1]   got 1   true 0   the contract allows only 0
  it passes when seq = 2
  it fails at seq = 1, but not at 2, 3, 4 and 25 more up to 4097

  replay   auditor replay reports/liger/cases/llama4_rope-float32-a174.json</failure>
      <system-out>cases 100, swept 9%, declined 0, constrained 99.7%, error/bound 8.56e+45, median ULP 0.3, Frobenius 3.11e-08, reference 3.69e-08
only 9% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/rotary.py::llama4_rope" name="bfloat16" time="6.86">
      <failure message="new [wrong] inaccurate: wrong out[0] when seq = 1 and (q has axis -1 then -3 innermost, or has axis -3 innermost); new [wrong] inaccurate: wrong out[1] when seq = 1 and (k has axis -1 then -3 innermost, or has axis -3 innermost); new [wrong] inaccurate: wrong out[0] and out[1] when seq = 1 and q has axis -1 then -3 innermost and k has axis -1 then -3 innermost; only 9% of its sweep ran">FAIL  examples/liger/rotary.py::llama4_rope  bfloat16  [wrong]  inaccurate: wrong out[0] when seq = 1 and (q has axis -1 then -3 innermost, or has axis -3 innermost)

  q = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]   k = [[[[0, 0]]], [[[0, 0]]]]   turns = [[[0, 0]]]
  q has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  out[0][1,0,1,1]   got 1   true 0   the contract allows only 0
  it passes when seq = 2
  it fails at seq = 1, but not at 2, 3, 4 and 26 more up to 65,536

  replay   auditor replay reports/liger/cases/llama4_rope-bfloat16-8ba7.json

FAIL  examples/liger/rotary.py::llama4_rope  bfloat16  [wrong]  inaccurate: wrong out[1] when seq = 1 and (k has axis -1 then -3 innermost, or has axis -3 innermost)

  q = [[[[0, 0]]], [[[0, 0]]]]   k = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]   turns = [[[0, 0]]]
  k has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  out[1][1,0,1,1]   got 1   true 0   the contract allows only 0
  it passes when seq = 2
  it fails at seq = 1, but not at 2, 3, 4 and 26 more up to 65,536

  replay   auditor replay reports/liger/cases/llama4_rope-bfloat16-ae05.json

FAIL  examples/liger/rotary.py::llama4_rope  bfloat16  [wrong]  inaccurate: wrong out[0] and out[1] when seq = 1 and q has axis -1 then -3 innermost and k has axis -1 then -3 innermost

  q = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]   k = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]
  turns = [[[0, 0]]]   q has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  k has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  out[0][1,0,1,1]   got 1   true 0   the contract allows only 0
  it passes when seq = 2
  it fails at seq = 1, but not at 2, 3, 4 and 25 more up to 4097

  replay   auditor replay reports/liger/cases/llama4_rope-bfloat16-ed23.json</failure>
      <system-out>cases 100, swept 9%, declined 0, constrained 99%, error/bound 1.31e+41, median ULP 0.249, Frobenius 0.00166, reference 0.00166
only 9% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/rotary.py::llama4_rope.backward" name="float32" time="7.41">
      <failure message="new [wrong] inaccurate: wrong grad_k when seq = 1 and (grad_output[1] has axis -1 then -3 innermost, or has axis -3 innermost); new [wrong] inaccurate: wrong grad_q when seq = 1 and (grad_output[0] has axis -1 then -3 innermost, or has axis -3 innermost); new [wrong] inaccurate: wrong grad_q and grad_k when seq = 1 and grad_output[0] has axis -1 then -3 innermost and grad_output[1] has axis -1 then -3 innermost; only 8% of its sweep ran">FAIL  examples/liger/rotary.py::llama4_rope.backward  float32  [wrong]  inaccurate: wrong grad_k when seq = 1 and (grad_output[1] has axis -1 then -3 innermost, or has axis -3 innermost)

  q = [[[[0, 0]]], [[[0, 0]]]]   k = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 0]]]]   turns = [[[0, 0]]]
  grad_output[0] = [[[[0, 0]]], [[[0, 0]]]]   grad_output[1] = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]
  grad_output[1] has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  grad_k[1,0,1,1]   got 1   true 0   the contract allows only 0
  it passes when seq = 2
  it fails at seq = 1, but not at 2, 3, 4 and 14 more up to 96

  replay   auditor replay reports/liger/cases/llama4_rope.backward-float32-81e6.json

FAIL  examples/liger/rotary.py::llama4_rope.backward  float32  [wrong]  inaccurate: wrong grad_q when seq = 1 and (grad_output[0] has axis -1 then -3 innermost, or has axis -3 innermost)

  q = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 0]]]]   k = [[[[0, 0]]], [[[0, 0]]]]   turns = [[[0, 0]]]
  grad_output[0] = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]   grad_output[1] = [[[[0, 0]]], [[[0, 0]]]]
  grad_output[0] has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  grad_q[1,0,1,1]   got 1   true 0   the contract allows only 0
  it passes when seq = 2
  it fails at seq = 1, but not at 2, 3, 4 and 20 more up to 384

  replay   auditor replay reports/liger/cases/llama4_rope.backward-float32-87e6.json

FAIL  examples/liger/rotary.py::llama4_rope.backward  float32  [wrong]  inaccurate: wrong grad_q and grad_k when seq = 1 and grad_output[0] has axis -1 then -3 innermost and grad_output[1] has axis -1 then -3 innermost

  q = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 0]]]]   k = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 0]]]]
  turns = [[[0, 0]]]   grad_output[0] = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]
  grad_output[1] = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]
  grad_output[0] has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  grad_output[1] has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  grad_q[1,0,1,1]   got 1   true 0   the contract allows only 0
  it passes when seq = 2
  it fails at seq = 1, but not at 2, 3, 4 and 25 more up to 4097

  replay   auditor replay reports/liger/cases/llama4_rope.backward-float32-a019.json</failure>
      <system-out>cases 100, swept 8%, declined 0, constrained 96%, error/bound 4.28e+45, median ULP 0.3, Frobenius 3.18e-08, reference 3.75e-08
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/rotary.py::llama4_rope.backward" name="bfloat16" time="5.44">
      <failure message="new [wrong] inaccurate: wrong grad_q when seq = 1 and (grad_output[0] has axis -1 then -3 innermost, or has axis -3 innermost); new [wrong] inaccurate: wrong grad_q and grad_k when seq = 1 and grad_output[0] has axis -1 then -3 innermost and grad_output[1] has axis -1 then -3 innermost; new [wrong] inaccurate: wrong grad_k when seq = 1 and (grad_output[1] has axis -1 then -3 innermost, or has axis -3 innermost); only 8% of its sweep ran">FAIL  examples/liger/rotary.py::llama4_rope.backward  bfloat16  [wrong]  inaccurate: wrong grad_q when seq = 1 and (grad_output[0] has axis -1 then -3 innermost, or has axis -3 innermost)

  q = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 0]]]]   k = [[[[0, 0]]], [[[0, 0]]]]   turns = [[[0, 0]]]
  grad_output[0] = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]   grad_output[1] = [[[[0, 0]]], [[[0, 0]]]]
  grad_output[0] has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  grad_q[1,0,1,1]   got 1   true 0   the contract allows only 0
  it passes when seq = 2
  it fails at seq = 1, but not at 2, 3, 4 and 17 more up to 192

  replay   auditor replay reports/liger/cases/llama4_rope.backward-bfloat16-0eb8.json

FAIL  examples/liger/rotary.py::llama4_rope.backward  bfloat16  [wrong]  inaccurate: wrong grad_q and grad_k when seq = 1 and grad_output[0] has axis -1 then -3 innermost and grad_output[1] has axis -1 then -3 innermost

  q = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 0]]]]   k = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 0]]]]
  turns = [[[0, 0]]]   grad_output[0] = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]
  grad_output[1] = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]
  grad_output[0] has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  grad_output[1] has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  grad_q[1,0,1,1]   got 1   true 0   the contract allows only 0
  it passes when seq = 2
  it fails at seq = 1, but not at 2, 3, 4 and 25 more up to 4097

  replay   auditor replay reports/liger/cases/llama4_rope.backward-bfloat16-744a.json

FAIL  examples/liger/rotary.py::llama4_rope.backward  bfloat16  [wrong]  inaccurate: wrong grad_k when seq = 1 and (grad_output[1] has axis -1 then -3 innermost, or has axis -3 innermost)

  q = [[[[0, 0]]], [[[0, 0]]]]   k = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 0]]]]   turns = [[[0, 0]]]
  grad_output[0] = [[[[0, 0]]], [[[0, 0]]]]   grad_output[1] = [[[[0, 0], [0, 0]]], [[[0, 0], [0, 1]]]]
  grad_output[1] has axis -1 then -3 innermost: strides (4, 2, 2, 1)
  grad_k[1,0,1,1]   got 1   true 0   the contract allows only 0
  it passes when seq = 2
  it fails at seq = 1, but not at 2, 3, 4 and 14 more up to 96

  replay   auditor replay reports/liger/cases/llama4_rope.backward-bfloat16-d74b.json</failure>
      <system-out>cases 100, swept 8%, declined 0, constrained 99.9%, error/bound 6.53e+40, median ULP 0.25, Frobenius 0.00166, reference 0.00166
only 8% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::swiglu" name="float32" time="2.69">
      <skipped message="only 17% of its sweep ran">only 17% of its sweep ran</skipped>
      <system-out>cases 100, swept 17%, declined 0, constrained 99%, error/bound 1, median ULP 0.476, Frobenius 5.46e-08, reference 4.71e-08
only 17% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::swiglu" name="bfloat16" time="2.35">
      <skipped message="only 17% of its sweep ran">only 17% of its sweep ran</skipped>
      <system-out>cases 100, swept 17%, declined 0, constrained 99.9%, error/bound 0.998, median ULP 0.311, Frobenius 0.00247, reference 0.00247
only 17% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::swiglu.backward" name="float32" time="4.17">
      <skipped message="only 15% of its sweep ran">only 15% of its sweep ran</skipped>
      <system-out>cases 100, swept 15%, declined 0, constrained 98%, error/bound 1, median ULP 0.52, Frobenius 5.53e-08, reference 5.97e-08
only 15% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::swiglu.backward" name="bfloat16" time="4.98">
      <skipped message="only 15% of its sweep ran">only 15% of its sweep ran</skipped>
      <system-out>cases 100, swept 15%, declined 0, constrained 92%, error/bound 0.998, median ULP 0.252, Frobenius 0.00168, reference 0.00242
only 15% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::geglu" name="float32" time="3.32">
      <skipped message="only 17% of its sweep ran">only 17% of its sweep ran</skipped>
      <system-out>cases 100, swept 17%, declined 0, constrained 99.7%, error/bound 0.484, median ULP 0.488, Frobenius 4.65e-08, reference 4.65e-08
only 17% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::geglu" name="bfloat16" time="3.27">
      <skipped message="only 17% of its sweep ran">only 17% of its sweep ran</skipped>
      <system-out>cases 100, swept 17%, declined 0, constrained 99%, error/bound 0.74, median ULP 0.309, Frobenius 0.00245, reference 0.00245
only 17% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::geglu.backward" name="float32" time="8.19">
      <skipped message="only 15% of its sweep ran">only 15% of its sweep ran</skipped>
      <system-out>cases 100, swept 15%, declined 0, constrained 88%, error/bound 0.496, median ULP 0.552, Frobenius 5.61e-08, reference 5.6e-08
only 15% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::geglu.backward" name="bfloat16" time="7.06">
      <skipped message="only 15% of its sweep ran">only 15% of its sweep ran</skipped>
      <system-out>cases 100, swept 15%, declined 0, constrained 96%, error/bound 0.74, median ULP 0.305, Frobenius 0.00243, reference 0.00243
only 15% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::relu_squared" name="float32" time="1.5">
      <skipped message="only 20% of its sweep ran">only 20% of its sweep ran</skipped>
      <system-out>cases 100, swept 20%, declined 0, constrained 99.9%, error/bound 0.496, median ULP 0.00114, Frobenius 2.54e-08, reference 2.54e-08
only 20% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::relu_squared" name="bfloat16" time="1.65">
      <skipped message="only 20% of its sweep ran">only 20% of its sweep ran</skipped>
      <system-out>cases 100, swept 20%, declined 0, constrained 99%, error/bound 0.5, median ULP 0, Frobenius 0.00166, reference 0.00166
only 20% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::relu_squared.backward" name="float32" time="4.34">
      <failure message="new [edge] nonfinite: wrong grad_x when grad_output holds a value of size 65536 or more; only 16% of its sweep ran">FAIL  examples/liger/activations.py::relu_squared.backward  float32  [edge]  nonfinite: wrong grad_x when grad_output holds a value of size 65536 or more

  x = [[0]]   grad_output = [[2^127]]
  grad_x[0,0]   got nan   true 0   the contract allows only 0
  it passes when the largest values in grad_output are scaled down

  replay   auditor replay reports/liger/cases/relu_squared.backward-float32-da54.json</failure>
      <system-out>cases 100, swept 16%, declined 0, constrained 99%, error/bound inf, median ULP 0.0014, Frobenius 2.51e-08, reference 2.51e-08
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::relu_squared.backward" name="bfloat16" time="4.15">
      <failure message="new [edge] nonfinite: wrong grad_x when grad_output holds a value of size 65536 or more; only 16% of its sweep ran">FAIL  examples/liger/activations.py::relu_squared.backward  bfloat16  [edge]  nonfinite: wrong grad_x when grad_output holds a value of size 65536 or more

  x = [[0]]   grad_output = [[2^127]]
  grad_x[0,0]   got nan   true 0   the contract allows only 0
  it passes when the largest values in grad_output are scaled down

  replay   auditor replay reports/liger/cases/relu_squared.backward-bfloat16-b216.json</failure>
      <system-out>cases 100, swept 16%, declined 0, constrained 99.8%, error/bound inf, median ULP 0, Frobenius 0.00167, reference 0.00167
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::softmax" name="float32" time="1.37">
      <skipped message="only 20% of its sweep ran">only 20% of its sweep ran</skipped>
      <system-out>cases 100, swept 20%, declined 0, constrained 94%, error/bound 0.157, median ULP 1.21, Frobenius 9.56e-08, reference 7.93e-08
only 20% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::softmax" name="bfloat16" time="1.92">
      <skipped message="only 20% of its sweep ran">only 20% of its sweep ran</skipped>
      <system-out>cases 100, swept 20%, declined 0, constrained 77%, error/bound 0.5, median ULP 0.252, Frobenius 0.00168, reference 0.00168
only 20% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::softmax.backward" name="float32" time="3.19">
      <skipped message="only 16% of its sweep ran">only 16% of its sweep ran</skipped>
      <system-out>cases 100, swept 16%, declined 0, constrained 27%, error/bound 0.0817, median ULP 1.27, Frobenius 1.04e-07, reference 8.71e-08
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::softmax.backward" name="bfloat16" time="3.82">
      <failure message="new [wrong] inaccurate: slightly wrong grad_x when n ≥ 16 (at some sizes only) and grad_output holds a value of size 16 or more; new [wrong] suspect: errs 1 times as much as rounding explains, on ordinary random values; only 16% of its sweep ran">FAIL  examples/liger/activations.py::softmax.backward  bfloat16  [wrong]  inaccurate: slightly wrong grad_x when n ≥ 16 (at some sizes only) and grad_output holds a value of size 16 or more

  rows = 1, n = 16   x = [[1, 1, 3, 2, 3, …, 1, 2, 3, 2]]
  grad_output = [[486, 0, 0, 2, 0.75, …, 2, 0, 2, 0 ×5]]
  grad_x[0,8]   got -0.1196   true -0.117351   off by 4.666 ULP, where the contract allows 3.666
  it passes when n = 15
  it fails at n = 16, 17, 129, 257, but not at 18, 19, 20 and 22 more up to 65,537

  replay   auditor replay reports/liger/cases/softmax.backward-bfloat16-6b71.json

FAIL  examples/liger/activations.py::softmax.backward  bfloat16  [wrong]  suspect: errs 1 times as much as rounding explains, on ordinary random values

  rows = 16, n = 4096
  x = [[-0.9609375, -2.03125, -0.46484375, 1, …, 0.96484375, 1.359375, 0.5859375, -0.484375], [0.7578125, -1.296875, 0.349609375, 0.2109375, …, 2.734375, -0.09131, -0.65625, 0.77734375], …, [-1.4375, 0.416015625, 0.4375, -0.1591796875, …, -0.03015, -2.21875, -0.80078125, -0.54296875], [-1.1171875, -1.640625, 0.404296875, 2.171875, …, -0.115234375, -0.1494140625, 2.078125, 0.37109375]]
  grad_output = [[-1.421875, -0.515625, 0.14453125, -0.60546875, …, 0.359375, -0.09619, 0.60546875, -0.8515625], [-3.125, -0.439453125, -0.0244140625, -0.6015625, …, -2.828125, 0.1787109375, -0.5390625, -0.9296875], …, [0.0888671875, -2.03125, 0.02966, 0.482421875, …, -1.25, 0.5859375, 1.3359375, 1.1328125], [-0.03271, 0.51171875, 0.1259765625, -0.1494140625, …, -0.1259765625, -2.15625, 0.86328125, -1.4609375]]
  grad_x[9,1326]   got -6.378e-06   true -6.53258e-6   off by 5.197 ULP, where typical rounding explains 4.803
  this is measured and not proved: no case was found that breaks the bound; --no-statistical leaves it out

  replay   auditor replay reports/liger/cases/softmax.backward-bfloat16-e434.json</failure>
      <system-out>cases 100, swept 16%, declined 0, constrained 51%, error/bound 1.04, median ULP 0.383, Frobenius 0.00299, reference 0.00272
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::sparsemax" name="float32" time="2.28">
      <failure message="new [edge] inaccurate: wrong when n ≥ 12 and x holds a value of size 65536 or more; only 20% of its sweep ran">FAIL  examples/liger/activations.py::sparsemax  float32  [edge]  inaccurate: wrong when n ≥ 12 and x holds a value of size 65536 or more

  rows = 1, n = 12   x = [[0 ×6, 3.1901472e+37, 0 ×5]]
  out[0,6]   got 1.5950736e+37   true 1   the contract allows 0 to 2.510543e+31
  it passes when n = 11
  it fails at n = 12, 13, 14 and 25 more up to 65,536

  replay   auditor replay reports/liger/cases/sparsemax-float32-d774.json</failure>
      <system-out>cases 100, swept 20%, declined 0, constrained 98%, error/bound inf, median ULP 0, Frobenius 3.7e-08, reference 2.48e-07
only 20% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::sparsemax" name="bfloat16" time="1.64">
      <failure message="new [edge] inaccurate: wrong when x holds a value of size 65536 or more; only 20% of its sweep ran">FAIL  examples/liger/activations.py::sparsemax  bfloat16  [edge]  inaccurate: wrong when x holds a value of size 65536 or more

  x = [[0, 0, 2^127]]
  out[0,2]   got 2^126   true 1   the contract allows 0 to 1.547e+32
  it passes when the largest values in x are scaled down

  replay   auditor replay reports/liger/cases/sparsemax-bfloat16-ecf9.json</failure>
      <system-out>cases 100, swept 20%, declined 0, constrained 98%, error/bound inf, median ULP 0, Frobenius 0.00119, reference 0.00119
only 20% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::sparsemax.backward" name="float32" time="5.17">
      <failure message="new [edge] inaccurate: wrong grad_x when 26 ≤ n ≤ 439 and x holds a value of size 65536 or more; new [edge] inaccurate: wrong grad_x when 26 ≤ n ≤ 466 and x holds a value of size 65536 or more and x holds a nonzero value smaller than 2^-24; only 16% of its sweep ran">FAIL  examples/liger/activations.py::sparsemax.backward  float32  [edge]  inaccurate: wrong grad_x when 26 ≤ n ≤ 439 and x holds a value of size 65536 or more

  rows = 1, n = 26
  x = [[4.564904e+27, 4.478356e+35, 8.4610856e+11, 1.1168927e+18, …, 1.56599415e+29, 7.7998266e-08, 1.6033813e+37, 3674210304]]
  grad_output = [[0 ×24, 1, 0]]
  grad_x[0,4]   got -0.5   true 0   the contract allows only 0
  it passes when n = 25
  it fails at n = 26, 27, 28 and 17 more up to 384, but not at 768, 1024, 1025 and 3 more up to 65,536

  replay   auditor replay reports/liger/cases/sparsemax.backward-float32-b445.json

FAIL  examples/liger/activations.py::sparsemax.backward  float32  [edge]  inaccurate: wrong grad_x when 26 ≤ n ≤ 466 and x holds a value of size 65536 or more and x holds a nonzero value smaller than 2^-24

  rows = 1, n = 26
  x = [[4.33279e+27, 4.1538375e+35, 8.246337e+11, 1.0088063e+18, …, 1.3864928e+29, 1.1368684e-12, 1.5950736e+37, 3221225472]]
  grad_output = [[0 ×24, 1, 0]]
  grad_x[0,4]   got -0.5   true 0   the contract allows only 0
  it passes when n = 25
  it fails at n = 26, 27, 28 and 17 more up to 384, but not at 768, 1024, 1025 and 3 more up to 65,536

  replay   auditor replay reports/liger/cases/sparsemax.backward-float32-b5e4.json</failure>
      <system-out>cases 100, swept 16%, declined 0, constrained 17%, error/bound 7.63e+81, median ULP 0, Frobenius 4.97e-08, reference 2.81e-08
only 16% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/liger/activations.py::sparsemax.backward" name="bfloat16" time="4.87">
      <failure message="new [edge] inaccurate: wrong grad_x when 4 ≤ n ≤ 10 and x holds a value of size 65536 or more; new [edge] inaccurate: wrong grad_x when n ≥ 11 (at some sizes only) and x holds a value of size 65536 or more; only 16% of its sweep ran">FAIL  examples/liger/activations.py::sparsemax.backward  bfloat16  [edge]  inaccurate: wrong grad_x when 4 ≤ n ≤ 10 and x holds a value of size 65536 or more

  x = [[0, 1, 4, 2^127]]   grad_output = [[0, 0, 0, 1]]
  grad_x[0,0]   got -0.25   true 0   the contract allows only 0
  it passes when n = 3
  it fails at n = 4, 5, 6 and 3 more up to 9, but not at 12, 16, 17 and 19 more up to 65,536

  replay   auditor replay reports/liger/cases/sparsemax.backward-bfloat16-cdf1.json

FAIL  examples/liger/activations.py::sparsemax.backward  bfloat16  [edge]  inaccurate: wrong grad_x when n ≥ 11 (at some sizes only) and x holds a value of size 65536 or more

  rows = 1, n = 11   x = [[1.75, 2.625, 0, 2.875, …, 3.625, 2.75, 1.625, 3.296e+38]]
  grad_output = [[0 ×10, 1]]
  grad_x[0,0]   got -0.0908203125   true 0   the contract allows only 0
  it passes when n = 10
  it fails at n = 11, 12, 13 and 4 more up to 21, but not at 16, 22, 24 and 18 more up to 65,536

  replay   auditor replay reports/liger/cases/sparsemax.backward-bfloat16-cdf1-436a.json</failure>
      <system-out>cases 100, swept 16%, declined 0, constrained 2%, error/bound 1.17e+77, median ULP 0, Frobenius 0.00195, reference 0.00195
only 16% of its sweep ran</system-out>
    </testcase>
  </testsuite>
</testsuites>
