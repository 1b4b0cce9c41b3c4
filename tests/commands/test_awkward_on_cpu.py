from tests.awkward_cases import AwkwardCases


class TestOnCpu(AwkwardCases):
    backend = ("--backend", "cpu")

    def test_fp16_that_ran_in_fp32_says_so(self, awkward):
        (row,) = self.run(awkward, ["fp16_overflow"], "--precision", "fp16", code=None)
        assert row["status"] == "invalid" or (row["precision_used"], row["fp16_time_share"]) == ("fp32", 0)
