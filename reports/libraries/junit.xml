<?xml version="1.0" encoding="utf-8"?>
<testsuites name="auditor" tests="20" failures="8" errors="0" skipped="0" time="225.2">
  <testsuite name="auditor" tests="20" failures="8" errors="0" skipped="0" time="225.2" timestamp="2026-12-25T16:05:11+00:00">
    <properties>
      <property name="seed" value="1" />
      <property name="device" value="NVIDIA H200; CPU" />
      <property name="complete" value="True" />
    </properties>
    <testcase classname="cublas.gemm" name="float32" time="4.81">
      <failure message="new nonfinite: multiplies by alpha = 0, so a NaN or Inf survives it">FAIL  cublas.gemm  float32  nonfinite: multiplies by alpha = 0, so a NaN or Inf survives it

  a = [[0]]   b = [[0, nan]]   alpha = 0   scalars = device
  c[0,1]   got nan   true 0   the contract allows only 0
  passes without scalars = device

  replay   auditor replay reports/libraries/cases/cublas.gemm-float32-ee89.json
  accept   contract=Contract(zero_alpha="multiply")</failure>
      <system-out>cases 500, declined 0, constrained 99.8%, max ULP 9.31, error/bound inf, Frobenius 1.87e-07</system-out>
    </testcase>
    <testcase classname="cublas.gemv_strided_batched" name="float32" time="3.2">
      <failure message="new nonfinite: multiplies by alpha = 0, so a NaN or Inf survives it">FAIL  cublas.gemv_strided_batched  float32  nonfinite: multiplies by alpha = 0, so a NaN or Inf survives it

  a = [[[0]], [[0]]]   x = [[0], [nan]]   alpha = 0   scalars = device
  y[1,0]   got nan   true 0   the contract allows only 0
  passes without scalars = device

  replay   auditor replay reports/libraries/cases/cublas.gemv_strided_batched-float32-4db8.json
  accept   contract=Contract(zero_alpha="multiply")</failure>
      <system-out>cases 500, declined 0, constrained 99.8%, max ULP 7.02, error/bound inf, Frobenius 4.29e-06</system-out>
    </testcase>
    <testcase classname="cusparse.gemmi" name="float32" time="4.24">
      <failure message="new inaccurate: flushes subnormals to zero">FAIL  cusparse.gemmi  float32  inaccurate: flushes subnormals to zero

  a = [[2^-130]]   values = [1]   col_ptr = [0, 1]   row_ind = [0]
  c[0,0]   got 0   true 7.3468396926e-40   off by 5.243e+05 ULP, where the contract allows 0
  passes with k = 256

  replay   auditor replay reports/libraries/cases/cusparse.gemmi-float32-5064.json
  accept   contract=Contract(subnormals="flush")</failure>
      <system-out>cases 494, declined 6, constrained 99.5%, max ULP 1.04e+06, error/bound 2e+06, Frobenius 1.36e-07</system-out>
    </testcase>
    <testcase classname="torch.matmul [reports/gpu]" name="float32" time="3.49">
      <system-out>cases 500, declined 0, constrained 99.7%, max ULP 10.6, error/bound 0.355, Frobenius 6.16e-06</system-out>
    </testcase>
    <testcase classname="torch.matmul [reports/cpu]" name="float32" time="5.37">
      <system-out>cases 500, declined 0, constrained 99.7%, max ULP 21.2, error/bound 0.355, Frobenius 4.22e-06</system-out>
    </testcase>
    <testcase classname="torch.matmul [reports/gpu]" name="bfloat16" time="3.87">
      <failure message="new inaccurate: rounds to bfloat16 once more before the end">FAIL  torch.matmul [reports/gpu]  bfloat16  inaccurate: rounds to bfloat16 once more before the end

  m = 2, n = 2, k = 547   a = [[0 ×547], [0 ×268, 1, 0, 0, 0, 1, 1.0703125, 0 ×273]]
  b = [[0, 0] ×268, [-1, 0], …, [1, 0], [1, 0], [0, 0] ×273]
  c[1,0]   got 1.0625   true 1.07031   off by 1 ULP, where the contract allows 0
  passes with k = 546

  replay   auditor replay reports/libraries/cases/torch.matmul-bfloat16-d2ff.json
  accept   contract=Contract(extra_roundings=1)</failure>
      <system-out>cases 500, declined 0, constrained 99.9%, max ULP 1.1, error/bound 128, Frobenius 0.00623</system-out>
    </testcase>
    <testcase classname="torch.matmul [reports/cpu]" name="bfloat16" time="6.45">
      <system-out>cases 500, declined 0, constrained 99.9%, max ULP 0.5, error/bound 1, Frobenius 0.00623</system-out>
    </testcase>
    <testcase classname="torch.softmax [reports/gpu]" name="float32" time="3.42">
      <system-out>cases 500, declined 0, constrained 99.9%, max ULP 64.1, error/bound 0.325, Frobenius 3.91e-06</system-out>
    </testcase>
    <testcase classname="torch.softmax [reports/cpu]" name="float32" time="5.48">
      <system-out>cases 500, declined 0, constrained 99.9%, max ULP 7162, error/bound 0.334, Frobenius 0.000435</system-out>
    </testcase>
    <testcase classname="torch.softmax [reports/gpu]" name="bfloat16" time="3.05">
      <system-out>cases 500, declined 0, constrained 99.7%, max ULP 0.5, error/bound 1, Frobenius 0.00388</system-out>
    </testcase>
    <testcase classname="torch.softmax [reports/cpu]" name="bfloat16" time="5.24">
      <failure message="new inaccurate: rounds to bfloat16 once more before the end">FAIL  torch.softmax [reports/cpu]  bfloat16  inaccurate: rounds to bfloat16 once more before the end

  x = [[0], [1]]   axis = -2
  out[0,0]   got 0.267578125   true 0.268941   off by 0.698 ULP, where the contract allows 0.302
  passes without axis = -2

  replay   auditor replay reports/libraries/cases/torch.softmax-bfloat16-3037.json
  accept   contract=Contract(extra_roundings=1)</failure>
      <system-out>cases 500, declined 0, constrained 99.7%, max ULP 1.25, error/bound 2.49, Frobenius 0.00388</system-out>
    </testcase>
    <testcase classname="cupy.gemm" name="float32" time="3.93">
      <system-out>cases 500, declined 0, constrained 99%, max ULP 11.7, error/bound 0.339, Frobenius 3.36e-07</system-out>
    </testcase>
    <testcase classname="cupy.gemm" name="bfloat16" time="2.44">
      <failure message="new inaccurate: rounds to bfloat16 twice more before the end when m = 1 and n = 1; new inaccurate: flushes subnormals to zero when m = 1 and n = 1">FAIL  cupy.gemm  bfloat16  inaccurate: rounds to bfloat16 twice more before the end when m = 1 and n = 1

  a = [[1.25, 1]]   b = [[1.8671875], [-1]]
  c[0,0]   got 1.328125   true 1.33398   off by 0.75 ULP, where the contract allows 0.25
  passes with a larger m

  replay   auditor replay reports/libraries/cases/cupy.gemm-bfloat16-4ea5.json
  accept   contract=Contract(extra_roundings=2)

FAIL  cupy.gemm  bfloat16  inaccurate: flushes subnormals to zero when m = 1 and n = 1

  a = [[2^-129]]   b = [[1]]
  c[0,0]   got 0   true 1.46937e-39   off by 16 ULP, where the contract allows 0
  passes with a larger m

  replay   auditor replay reports/libraries/cases/cupy.gemm-bfloat16-6875.json
  accept   contract=Contract(subnormals="flush", extra_roundings=2)</failure>
      <system-out>cases 500, declined 0, constrained 97%, max ULP 1.12, error/bound 320, Frobenius 1</system-out>
    </testcase>
    <testcase classname="jax.gemm" name="float32" time="15.32">
      <failure message="new inaccurate: narrows its inputs to tf32 when k ≥ 25">FAIL  jax.gemm  float32  inaccurate: narrows its inputs to tf32 when k ≥ 25

  m = 2, n = 2, k = 25   a = [[0 ×25], [0 ×24, 1]]   b = [[0, 0] ×24, [0, 1.77392578125]]
  c[1,1]   got 1.7744140625   true 1.7739257813   off by 4096 ULP, where the contract allows 0
  passes with k = 24

  replay   auditor replay reports/libraries/cases/jax.gemm-float32-e359.json
  accept   contract="tf32"</failure>
      <system-out>cases 60, declined 0, constrained 99.9%, max ULP 905980, error/bound inf, Frobenius 0.00496</system-out>
    </testcase>
    <testcase classname="examples/triton_matmul.py::matmul" name="float32" time="2.21">
      <failure message="new inaccurate: narrows its inputs to tf32">FAIL  examples/triton_matmul.py::matmul  float32  inaccurate: narrows its inputs to tf32

  a = [[1]]   b = [[1.26220703125]]
  c[0,0]   got 1.26171875   true 1.2622070313   off by 4096 ULP, where the contract allows 0
  passes without values with many bits in b

  replay   auditor replay reports/libraries/cases/matmul-float32-c26a.json
  accept   contract="tf32"</failure>
      <system-out>cases 60, declined 0, constrained 95%, max ULP 15704, error/bound inf, Frobenius 0.00103</system-out>
    </testcase>
    <testcase classname="examples/triton_matmul.py::matmul_tf32" name="float32" time="0.65">
      <system-out>cases 60, declined 0, constrained 95%, max ULP 15704, error/bound 0.999, Frobenius 0.00103</system-out>
    </testcase>
    <testcase classname="examples/triton_matmul.py::matmul_ieee" name="float32" time="0.55">
      <system-out>cases 60, declined 0, constrained 95%, max ULP 3.74, error/bound 0.204, Frobenius 7.6e-07</system-out>
    </testcase>
    <testcase classname="numpy.gemm" name="float32" time="4.3">
      <system-out>cases 500, declined 0, constrained 99.8%, max ULP 6.27, error/bound 0.436, Frobenius 9.63e-07</system-out>
    </testcase>
    <testcase classname="scipy.gemmi" name="float32" time="4.47">
      <system-out>cases 500, declined 0, constrained 99%, max ULP 151, error/bound 0.369, Frobenius 1.45e-05</system-out>
    </testcase>
    <testcase classname="scipy.softmax" name="float32" time="5.23">
      <system-out>cases 500, declined 0, constrained 99.9%, max ULP 64.5, error/bound 0.336, Frobenius 1.56e-06</system-out>
    </testcase>
  </testsuite>
</testsuites>
