<?xml version="1.0" encoding="utf-8"?>
<testsuites name="auditor" tests="16" failures="0" errors="0" skipped="0" time="117.9">
  <testsuite name="auditor" tests="16" failures="0" errors="0" skipped="0" time="117.9" timestamp="2026-12-25T16:05:11+00:00">
    <properties>
      <property name="seed" value="1" />
      <property name="device" value="NVIDIA H200" />
      <property name="complete" value="True" />
    </properties>
    <testcase classname="numba.gemm" name="float64" time="5.73">
      <system-out>cases 500, declined 0, constrained 99%, max ULP 13.4, error/bound 0.453, Frobenius 8.48e-16</system-out>
    </testcase>
    <testcase classname="numba.gemm" name="float32" time="4.05">
      <system-out>cases 500, declined 0, constrained 99.9%, max ULP 63.9, error/bound 0.489, Frobenius 1.63e-05</system-out>
    </testcase>
    <testcase classname="numba.gemm" name="float16" time="3.6">
      <system-out>cases 500, declined 0, constrained 100%, max ULP 0.5, error/bound 1, Frobenius 0.001</system-out>
    </testcase>
    <testcase classname="numba.gemm" name="bfloat16" time="3.59">
      <system-out>cases 500, declined 0, constrained 99%, max ULP 0.5, error/bound 1, Frobenius 0.00394</system-out>
    </testcase>
    <testcase classname="numba.gemv" name="float64" time="3.35">
      <system-out>cases 500, declined 0, constrained 99%, max ULP 6.43, error/bound 0.622, Frobenius 2.25e-15</system-out>
    </testcase>
    <testcase classname="numba.gemv" name="float32" time="3.16">
      <system-out>cases 500, declined 0, constrained 99%, max ULP 4.35, error/bound 0.383, Frobenius 5.28e-07</system-out>
    </testcase>
    <testcase classname="numba.gemv" name="float16" time="3.26">
      <system-out>cases 500, declined 0, constrained 100%, max ULP 0.5, error/bound 1, Frobenius 0.000627</system-out>
    </testcase>
    <testcase classname="numba.gemv" name="bfloat16" time="3.18">
      <system-out>cases 500, declined 0, constrained 99.5%, max ULP 0.5, error/bound 1, Frobenius 0.00542</system-out>
    </testcase>
    <testcase classname="numba.gemmi" name="float64" time="5.26">
      <system-out>cases 500, declined 0, constrained 99.9%, max ULP 6.3, error/bound 0.551, Frobenius 2.92e-16</system-out>
    </testcase>
    <testcase classname="numba.gemmi" name="float32" time="3.18">
      <system-out>cases 500, declined 0, constrained 99.9%, max ULP 6.94, error/bound 0.448, Frobenius 5.94e-07</system-out>
    </testcase>
    <testcase classname="numba.gemmi" name="float16" time="3.45">
      <system-out>cases 500, declined 0, constrained 100%, max ULP 0.5, error/bound 1, Frobenius 0.000617</system-out>
    </testcase>
    <testcase classname="numba.gemmi" name="bfloat16" time="3.33">
      <system-out>cases 500, declined 0, constrained 99.6%, max ULP 0.5, error/bound 1, Frobenius 0.00589</system-out>
    </testcase>
    <testcase classname="numba.softmax" name="float64" time="5.48">
      <system-out>cases 500, declined 0, constrained 99%, max ULP 506, error/bound 0.434, Frobenius 1.94e-14</system-out>
    </testcase>
    <testcase classname="numba.softmax" name="float32" time="3.77">
      <system-out>cases 500, declined 0, constrained 99.9%, max ULP 220, error/bound 0.438, Frobenius 1.34e-05</system-out>
    </testcase>
    <testcase classname="numba.softmax" name="float16" time="2.82">
      <system-out>cases 500, declined 0, constrained 99.9%, max ULP 0.5, error/bound 1, Frobenius 0.000763</system-out>
    </testcase>
    <testcase classname="numba.softmax" name="bfloat16" time="2.99">
      <system-out>cases 500, declined 0, constrained 99%, max ULP 0.5, error/bound 1, Frobenius 0.00342</system-out>
    </testcase>
  </testsuite>
</testsuites>
