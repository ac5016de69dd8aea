<?xml version="1.0" encoding="utf-8"?>
<testsuites name="auditor" tests="20" failures="7" errors="0" time="456.8">
  <testsuite name="auditor" tests="20" failures="7" errors="0" time="456.8" skipped="2" timestamp="2026-12-31T11:39:36+00:00">
    <properties>
      <property name="seed" value="1" />
      <property name="device" value="NVIDIA H200; CPU" />
      <property name="complete" value="True" />
      <property name="fail_on" value="wrong,edge,precision" />
      <property name="headline" value="Do not merge: 7 new findings (7 precision), in a partial run: 5 of 20 sweeps fell short, the least at 13%" />
    </properties>
    <testcase classname="cublas.gemm" name="float32" time="4.38">
      <failure message="new [precision] nonfinite: multiplies by alpha = 0, so a NaN or Inf survives it when k = 1">FAIL  cublas.gemm  float32  [precision]  nonfinite: multiplies by alpha = 0, so a NaN or Inf survives it when k = 1

  a = [[0], [0]]   b = [[nan]]   alpha = 0   scalars = device
  c[0,0]   got nan   true 0   the contract allows only 0
  it passes when k = 2

  replay   auditor replay reports/libraries/cases/cublas.gemm-float32-ee89.json
  accept   contract=Contract(zero_alpha="multiply")</failure>
      <system-out>cases 500, swept 100%, declined 0, constrained 99.8%, error/bound inf, median ULP 2.58, Frobenius 2.23e-07, reference 3.59e-07</system-out>
    </testcase>
    <testcase classname="cublas.gemv_strided_batched" name="float32" time="3.34">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 0.38, median ULP 1.18, Frobenius 1.11e-07, reference 3.89e-07</system-out>
    </testcase>
    <testcase classname="cusparse.gemmi" name="float32" time="6.79">
      <failure message="new [precision] inaccurate: flushes subnormals to zero; only 99% of its sweep ran; 11 cases declined: cuSPARSE's documentation excludes an entry that is stored twice">FAIL  cusparse.gemmi  float32  [precision]  inaccurate: flushes subnormals to zero

  a = [[2^-130]]   values = [1]   col_ptr = [0, 1]   row_ind = [0]
  c[0,0]   got 0   true 7.3468396926e-40   off by 5.243e+05 ULP, where the contract allows 0
  it passes when the smallest values in a are scaled up

  replay   auditor replay reports/libraries/cases/cusparse.gemmi-float32-5064.json
  accept   contract=Contract(subnormals="flush")</failure>
      <system-out>cases 489, swept 99%, declined 11, constrained 99.9%, error/bound 743711, median ULP 2.51, Frobenius 2.37e-07, reference 3.2e-07
only 99% of its sweep ran; 11 cases declined: cuSPARSE's documentation excludes an entry that is stored twice</system-out>
    </testcase>
    <testcase classname="torch.matmul [reports/gpu]" name="float32" time="2.95">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.7%, error/bound 0.396, median ULP 2.58, Frobenius 2.23e-07, reference 3.59e-07</system-out>
    </testcase>
    <testcase classname="torch.matmul [reports/cpu]" name="float32" time="24.03">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 0.328, median ULP 2.58, Frobenius 2.49e-07, reference 2.51e-07</system-out>
    </testcase>
    <testcase classname="torch.matmul [reports/gpu]" name="bfloat16" time="3.15">
      <failure message="new [precision] inaccurate: rounds partial sums to bfloat16, once before the last rounding">FAIL  torch.matmul [reports/gpu]  bfloat16  [precision]  inaccurate: rounds partial sums to bfloat16, once before the last rounding

  m = 2, n = 2, k = 547   a = [[0 ×547], [0 ×253, 1, 1, 0, 1, 0 ×290]]
  b = [[0, 0] ×253, [0, 1.1484375], …, [0, -1], [0, 0] ×290]
  c[1,1]   got 1.15625   true 1.14844   off by 1 ULP, where the contract allows 0
  it passes when k = 546
  contract="pytorch" accepts it too, with all else that that library does by default

  replay   auditor replay reports/libraries/cases/torch.matmul-bfloat16-d2ff.json
  accept   contract=Contract(extra_roundings=1)</failure>
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 13, median ULP 0.235, Frobenius 0.00166, reference 0.00166</system-out>
    </testcase>
    <testcase classname="torch.matmul [reports/cpu]" name="bfloat16" time="18.33">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 1, median ULP 0.235, Frobenius 0.00166, reference 0.00166</system-out>
    </testcase>
    <testcase classname="torch.softmax [reports/gpu]" name="float32" time="3.48">
      <system-out>cases 500, swept 100%, declined 0, constrained 98%, error/bound 0.313, median ULP 0.959, Frobenius 7.93e-08, reference 8.44e-08</system-out>
    </testcase>
    <testcase classname="torch.softmax [reports/cpu]" name="float32" time="4.54">
      <system-out>cases 500, swept 100%, declined 0, constrained 99%, error/bound 0.33, median ULP 1.48, Frobenius 1.47e-07, reference 8.44e-08</system-out>
    </testcase>
    <testcase classname="torch.softmax [reports/gpu]" name="bfloat16" time="3.23">
      <system-out>cases 500, swept 100%, declined 0, constrained 98%, error/bound 1, median ULP 0.252, Frobenius 0.00168, reference 0.00168</system-out>
    </testcase>
    <testcase classname="torch.softmax [reports/cpu]" name="bfloat16" time="2.25">
      <failure message="new [precision] inaccurate: uses an exp that is off by up to about 16,384 ULP">FAIL  torch.softmax [reports/cpu]  bfloat16  [precision]  inaccurate: uses an exp that is off by up to about 16,384 ULP

  x = [[0], [1]]   axis = 0
  out[0,0]   got 0.267578125   true 0.268941   off by 0.698 ULP, where the contract allows 0.302
  it passes when axis = -1

  replay   auditor replay reports/libraries/cases/torch.softmax-bfloat16-37e7.json
  accept   contract=Contract(exp_ulps=16384)</failure>
      <system-out>cases 500, swept 100%, declined 0, constrained 93%, error/bound 2.4, median ULP 0.252, Frobenius 0.00168, reference 0.00168</system-out>
    </testcase>
    <testcase classname="cupy.gemm" name="float32" time="4.04">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.6%, error/bound 0.339, median ULP 2.58, Frobenius 2.23e-07, reference 3.59e-07</system-out>
    </testcase>
    <testcase classname="cupy.gemm" name="bfloat16" time="2.86">
      <failure message="new [precision] inaccurate: rounds partial sums to bfloat16, twice before the last rounding when m = 1 and n = 1">FAIL  cupy.gemm  bfloat16  [precision]  inaccurate: rounds partial sums to bfloat16, twice before the last rounding when m = 1 and n = 1

  a = [[1.0859375, 1]]   b = [[1.1796875], [1.9296875]]
  c[0,0]   got 3.21875   true 3.21075   off by 0.5117 ULP, where the contract allows 0.4883
  it passes when m = 2

  replay   auditor replay reports/libraries/cases/cupy.gemm-bfloat16-4ea5.json
  accept   contract=Contract(extra_roundings=2)</failure>
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 1436, median ULP 0.235, Frobenius 0.00166, reference 0.00166</system-out>
    </testcase>
    <testcase classname="jax.gemm" name="float32" time="14.26">
      <failure message="new [precision] inaccurate: narrows its inputs to tf32 when k ≥ 25; only 14% of its sweep ran">FAIL  jax.gemm  float32  [precision]  inaccurate: narrows its inputs to tf32 when k ≥ 25

  m = 2, n = 2, k = 25   a = [[0 ×25], [0 ×24, 1]]   b = [[0, 0] ×24, [0, 1.94091796875]]
  c[1,1]   got 1.94140625   true 1.9409179688   off by 4096 ULP, where the contract allows 0
  it passes when k = 24
  contract="jax" accepts it too, with all else that that library does by default

  replay   auditor replay reports/libraries/cases/jax.gemm-float32-e359.json
  accept   contract="tf32"</failure>
      <system-out>cases 60, swept 14%, declined 0, constrained 99.9%, error/bound inf, median ULP 3406, Frobenius 0.000286, reference 3.59e-07
only 14% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/triton_matmul.py::matmul" name="float32" time="0.97">
      <failure message="new [precision] inaccurate: narrows its inputs to tf32; only 13% of its sweep ran">FAIL  examples/triton_matmul.py::matmul  float32  [precision]  inaccurate: narrows its inputs to tf32

  a = [[1]]   b = [[1.0590515]]
  c[0,0]   got 1.05859375   true 1.0590515137   off by 3840 ULP, where the contract allows 0
  contract="triton" accepts it too, with all else that that library does by default

  replay   auditor replay reports/libraries/cases/matmul-float32-c26a.json
  accept   contract="tf32"</failure>
      <system-out>cases 60, swept 13%, declined 0, constrained 99.9%, error/bound 7.34e+07, median ULP 9172, Frobenius 0.000784, reference 3.59e-07
only 13% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/triton_matmul.py::matmul_tf32" name="float32" time="1.11">
      <skipped message="only 13% of its sweep ran">only 13% of its sweep ran</skipped>
      <system-out>cases 60, swept 13%, declined 0, constrained 99.9%, error/bound 0.999, median ULP 9172, Frobenius 0.000784, reference 3.59e-07
only 13% of its sweep ran</system-out>
    </testcase>
    <testcase classname="examples/triton_matmul.py::matmul_ieee" name="float32" time="1.0">
      <skipped message="only 13% of its sweep ran">only 13% of its sweep ran</skipped>
      <system-out>cases 60, swept 13%, declined 0, constrained 99.9%, error/bound 0.204, median ULP 9.58, Frobenius 1.05e-06, reference 3.59e-07
only 13% of its sweep ran</system-out>
    </testcase>
    <testcase classname="numpy.gemm" name="float32" time="29.13">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 0.334, median ULP 2.56, Frobenius 2.12e-07, reference 2.51e-07</system-out>
    </testcase>
    <testcase classname="scipy.gemmi" name="float32" time="26.37">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 0.366, median ULP 8.97, Frobenius 9.18e-07, reference 2.29e-07</system-out>
    </testcase>
    <testcase classname="scipy.softmax" name="float32" time="20.6">
      <system-out>cases 500, swept 100%, declined 0, constrained 98%, error/bound 0.41, median ULP 0.997, Frobenius 8.44e-08, reference 8.44e-08</system-out>
    </testcase>
  </testsuite>
</testsuites>
