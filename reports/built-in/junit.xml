<?xml version="1.0" encoding="utf-8"?>
<testsuites name="auditor" tests="16" failures="0" errors="0" time="99.6">
  <testsuite name="auditor" tests="16" failures="0" errors="0" time="99.6" skipped="0" timestamp="2026-12-31T11:39:36+00:00">
    <properties>
      <property name="seed" value="1" />
      <property name="device" value="NVIDIA H200" />
      <property name="complete" value="True" />
      <property name="fail_on" value="wrong,edge,precision" />
      <property name="headline" value="OK to merge: no findings" />
    </properties>
    <testcase classname="numba.gemm" name="float64" time="5.81">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 0.369, median ULP 10.5, Frobenius 2.02e-15, reference 5.82e-16</system-out>
    </testcase>
    <testcase classname="numba.gemm" name="float32" time="4.14">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 0.489, median ULP 9.58, Frobenius 1.05e-06, reference 3.59e-07</system-out>
    </testcase>
    <testcase classname="numba.gemm" name="float16" time="3.24">
      <system-out>cases 500, swept 100%, declined 0, constrained 100%, error/bound 1, median ULP 0.234, Frobenius 0.000192, reference 0.000192</system-out>
    </testcase>
    <testcase classname="numba.gemm" name="bfloat16" time="4.13">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.7%, error/bound 1, median ULP 0.235, Frobenius 0.00166, reference 0.00166</system-out>
    </testcase>
    <testcase classname="numba.gemv" name="float64" time="3.96">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 0.652, median ULP 2.27, Frobenius 3.96e-16, reference 7.47e-16</system-out>
    </testcase>
    <testcase classname="numba.gemv" name="float32" time="3.25">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 0.378, median ULP 2.4, Frobenius 2.42e-07, reference 3.89e-07</system-out>
    </testcase>
    <testcase classname="numba.gemv" name="float16" time="3.37">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 1, median ULP 0.28, Frobenius 0.000201, reference 0.000201</system-out>
    </testcase>
    <testcase classname="numba.gemv" name="bfloat16" time="3.48">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 1, median ULP 0.239, Frobenius 0.00165, reference 0.00165</system-out>
    </testcase>
    <testcase classname="numba.gemmi" name="float64" time="6.42">
      <system-out>cases 500, swept 100%, declined 0, constrained 99%, error/bound 0.631, median ULP 10.3, Frobenius 1.92e-15, reference 5.19e-16</system-out>
    </testcase>
    <testcase classname="numba.gemmi" name="float32" time="3.98">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 0.468, median ULP 8.69, Frobenius 8.8e-07, reference 3.2e-07</system-out>
    </testcase>
    <testcase classname="numba.gemmi" name="float16" time="4.49">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.9%, error/bound 1, median ULP 0.263, Frobenius 0.000218, reference 0.000218</system-out>
    </testcase>
    <testcase classname="numba.gemmi" name="bfloat16" time="4.01">
      <system-out>cases 500, swept 100%, declined 0, constrained 99.6%, error/bound 1, median ULP 0.251, Frobenius 0.00177, reference 0.00177</system-out>
    </testcase>
    <testcase classname="numba.softmax" name="float64" time="5.12">
      <system-out>cases 500, swept 100%, declined 0, constrained 98%, error/bound 0.402, median ULP 0.985, Frobenius 1.59e-16, reference 1.42e-16</system-out>
    </testcase>
    <testcase classname="numba.softmax" name="float32" time="3.1">
      <system-out>cases 500, swept 100%, declined 0, constrained 97%, error/bound 0.438, median ULP 0.977, Frobenius 8.21e-08, reference 8.44e-08</system-out>
    </testcase>
    <testcase classname="numba.softmax" name="float16" time="2.81">
      <system-out>cases 500, swept 100%, declined 0, constrained 97%, error/bound 1, median ULP 0.249, Frobenius 0.000213, reference 0.000213</system-out>
    </testcase>
    <testcase classname="numba.softmax" name="bfloat16" time="2.84">
      <system-out>cases 500, swept 100%, declined 0, constrained 96%, error/bound 1, median ULP 0.252, Frobenius 0.00168, reference 0.00168</system-out>
    </testcase>
  </testsuite>
</testsuites>
