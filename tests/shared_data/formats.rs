//! Other programs' files.

use serde_json::json;

use crate::support::{assert_near, named};
use crate::with;

trials![other_programs_files_give_the_values_of_their_own_readers];

/// The means are those of npTDMS, lvm_read and pandas.
fn other_programs_files_give_the_values_of_their_own_readers() {
    for (file, samples, channel, mean) in [
        ("nptdms-raw1.tdms", 2000, "Second Chan", 0.909_787_591),
        ("nptdms-big_endian.tdms", 3500, "Amplitude sweep", 0.026_404_808),
        ("tdmsreader-interleaved.tdms", 2, "Mod2/ai0", 10.225_326_5),
        ("lvmread-short.lvm", 10, "Response (Trigger)", 1.213_870_8),
        ("lvmread-multi_time_column.lvm", 3, "Acceleration", 0.501_046_67),
        ("lvmread-long_single_header_multi_ch.lvm", 16_384, "m_1", 0.230_588_51),
        ("lvmread-with_comments.lvm", 9, "Temperatura", 5.429_609_8),
        ("rigol-DS1054Z-A.csv", 1200, "CH3", 1.445_333_3),
        ("rigol-DS1102E-B.csv", 600, "CH1", 1.431_333_3),
        ("keysight-hcui91-scope_0.csv", 2000, "2", -7.997_989_9e-4),
        ("tek-official-analog_waveform.csv", 50_000, "REF7", -0.002_983_2),
        ("pmt-nvml.log", 630, "gpu_instant", 48.856_535),
        ("perf-stat-per-socket.txt", 236, "S0.instructions", 2.320_819_7e11),
    ] {
        let info =
            with(&[&format!("formats/{file}")]).json(&format!("import {file} --out capture"));
        let (stream, found) =
            (&info["streams"][0], named(&info["streams"][0]["channels"], channel));
        assert_eq!((&stream["samples"], &stream["gaps"]), (&json!(samples), &json!(0)), "{file}");
        assert_near(&found["mean"], mean, 1e-7 * f64::abs(mean));
        if file.starts_with("pmt") {
            assert_near(&found["energy_j"], 1849.4, 0.05);
        }
    }
}
