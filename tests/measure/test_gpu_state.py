from collector.measure.gpu_state import GpuSample, summarize


def test_readings_are_summed_up_and_what_was_not_read_stays_null():
    state = summarize(
        [
            GpuSample(sm_clock_mhz=1900, temperature_c=60, throttle_reasons=frozenset(), other_processes=0),
            GpuSample(sm_clock_mhz=1500, temperature_c=70, throttle_reasons=frozenset({"sw_power_cap"})),
        ]
    )
    assert (state.sm_clock_min_mhz, state.temperature_c, state.throttle_reasons) == (1500, 70, "sw_power_cap")
    assert (state.other_processes, state.power_w, summarize([GpuSample()]).throttle_reasons) == (0, None, None)
