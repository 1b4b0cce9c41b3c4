from tests.awkward_cases import AwkwardCases


class TestOnGpu(AwkwardCases):
    backend = ()

    def test_overflow_is_invalid_until_its_operator_is_kept_in_fp32(self, awkward):
        fp32, fp16 = self.run(awkward, ["fp16_overflow"], code=1)
        assert (fp32["status"], fp16["status"], fp16["output_nonfinite"]) == ("ok", "invalid", 64)
        assert fp16["latency_p50_ms"] > 0
        (kept,) = self.run(awkward, ["fp16_overflow"], "--precision", "fp16", "--keep-fp32", "Exp")
        assert kept["output_check"] == "pass"
