//! Other programs' files. Those in `tests/fixtures/logs` were made for these tests.

use serde_json::{Value, json};

use crate::support::{Folder, assert_near, fixture, list, named, warns};

/// The file is called `log`, so that only its content can tell its format.
fn with(name: &str) -> Folder {
    let folder = Folder::new();
    folder.write("log", std::fs::read(fixture("logs").join(name)).unwrap());
    folder
}

fn import(name: &str, options: &str) -> Value {
    with(name).json(&format!("import log --out capture {options}"))
}

fn channel<'a>(info: &'a Value, stream: &str, name: &str) -> &'a Value {
    named(&named(&info["streams"], stream)["channels"], name)
}

fn of_text(text: &str, options: &str) -> Result<Value, String> {
    let folder = Folder::new();
    folder.write("log", text);
    folder.try_json(&format!("import log --out capture {options}"))
}

#[test]
fn each_gpu_of_a_log_is_a_stream_of_its_own() {
    let fields = "--fields timestamp,power.draw";
    with("no-header.csv").refuses(&format!("import log --out c {fields}"), &["--gpus 2"]);
    with("no-header.csv").refuses("import log --out c", &["--fields"]);
    let headless = import("no-header.csv", &format!("{fields} --gpus 2"));
    assert!(warns(&headless, "cut short"));
    for (info, power) in [
        (import("two-gpus.csv", ""), "power.draw"),
        (headless, "power.draw"),
        (import("dmon.txt", ""), "pwr"),
    ] {
        for (stream, watts) in [("log.gpu0", 100.0), ("log.gpu1", 300.0)] {
            assert_eq!(channel(&info, stream, power)["mean"], watts);
            assert_eq!(named(&info["streams"], stream)["samples"], 4);
        }
    }
    let dmon = import("dmon.txt", "");
    assert_eq!(channel(&dmon, "log.gpu1", "pwr")["energy_j"], 1200.0);
    let untimed = "# gpu   pwr\n# Idx     W\n    0    50\n    0    50\n";
    assert!(of_text(untimed, "").unwrap_err().contains("--rate"));
    assert_eq!(channel(&of_text(untimed, "--rate 0.5").unwrap(), "log", "pwr")["energy_j"], 100.0);
}

#[test]
fn labviews_segments_join_where_they_adjoin_and_leave_a_gap_where_they_do_not() {
    let info = import("segments.lvm", "--timezone Europe/Berlin");
    let stream = &info["streams"][0];
    assert_eq!(
        (&stream["samples"], &stream["gaps"], &stream["start_s"]),
        (&json!(12), &json!(1), &json!(1_709_629_200.0))
    );
    assert_near(&channel(&info, "log", "power")["energy_j"], 12.0 * 1.75 + 30.0 * 0.75, 1e-9);
}

#[test]
fn tdms_values_go_through_their_scales_and_each_rate_is_a_stream() {
    let raw = import("daqmx.tdms", "");
    assert_near(&channel(&raw, "log", "slot.current")["mean"], 2.0, 1e-12);
    assert_near(&channel(&raw, "log", "power")["energy_j"], 24.0 * 1.75, 1e-9);
    assert_eq!(raw["streams"][0]["start_s"], 1_709_632_800.0);
    let rates = import("two-rates.tdms", "");
    assert_eq!(channel(&rates, "log.fast", "power")["energy_j"], 17.5);
    assert_eq!(channel(&rates, "log.slow", "heat")["mean"], -3.0);

    let (folder, whole) = (Folder::new(), std::fs::read(fixture("logs/daqmx.tdms")).unwrap());
    folder.write("log", &whole[..whole.len() - 4]);
    let cut = folder.json("import log --out capture");
    assert!(cut["streams"][0]["samples"] == 7 && warns(&cut, "cut short"));
}

#[test]
fn every_oscilloscopes_file_gives_the_same_waveforms() {
    for name in
        ["rigol", "rigol-memory", "infiniivision", "infiniium", "tektronix", "tektronix-beside"]
    {
        let text = std::fs::read_to_string(fixture(&format!("logs/{name}.csv"))).unwrap();
        for text in [text.clone(), text.replace(',', ";").replace('.', ",")] {
            let stream =
                &of_text(&text, "").unwrap_or_else(|it| panic!("{name}: {it}"))["streams"][0];
            assert_eq!(
                (&stream["start_s"], &stream["duration_s"]),
                (&json!(-1e-3), &json!(2e-3)),
                "{name}"
            );
            let found = Vec::from_iter(
                list(&stream["channels"]).iter().map(|it| json!([it["unit"], it["max"]])),
            );
            assert_eq!(found, [json!(["V", 0.2]), json!(["V", 1.2])], "{name}");
        }
    }
}

#[test]
fn a_bench_file_or_a_scale_turns_probe_volts_into_amperes() {
    let folder = with("rigol.csv");
    folder.write(
        "bench.toml",
        "card_rails = ['aux12']\n[[instruments]]\nname = 'daq'\nprofile = 'mcc-usb-1608fs-plus'\nchannels = [\
         { input = 0, probe = 'fluke-i30s', rail = 'aux12' }, { input = 1, probe = 'yokogawa-700925-10x', rail = 'aux12' }]",
    );
    let wired = folder.json("import log --bench bench.toml --out a");
    assert!(
        crate::support::notes(&wired, "CH1 as aux12.current")
            && wired["coverage"]["complete"] == true
    );
    let mapped = folder.json(
        "import log --rename CH1=aux12.current --unit CH1=mA --scale CH1=1e4 --rename ch2=aux12.voltage --scale CH2=10 --out b",
    );
    for info in [wired, mapped] {
        assert_near(&channel(&info, "log", "power")["mean"], 24.0, 1e-9);
    }
    folder.refuses(
        "import log --bench bench.toml --skip CH2 --out c",
        &["--rename CH1=aux12.current"],
    );
    folder.refuses("import log --scale CH9=2 --out c", &["CH9"]);
    let preview = folder.json("import log --preview --skip CH2");
    let becomes = Vec::from_iter(
        list(&preview["tables"][0]["columns"])
            .iter()
            .map(|it| json!([it["is_time"], it["channel"]])),
    );
    assert_eq!(becomes, [json!([true, null]), json!([false, "CH1"]), json!([false, null])]);
}

#[test]
fn the_marks_in_a_meters_log_become_kernels_on_its_own_clock() {
    for (file, power, name, joules, duration_s) in [
        ("powersensor3.txt", "power", "A", 0.24, 0.005),
        ("pmt.log", "log:gpu", "my kernel", 200.0, 2.0),
        ("ptdaemon.txt", "power", "testing", 800.0, 4.0),
    ] {
        let folder = with(file);
        assert_eq!(folder.json("import log --out capture")["streams"][0]["gaps"], 0, "{file}");
        let analysis = folder.json(&format!("analyze capture --power {power}"));
        let call = named(&analysis["regions"], name);
        assert_near(&call["duration_s"], duration_s, 1e-6);
        assert_near(&call["energy_j"], joules, 0.03 * joules);
    }
    let info = import("ptdaemon.txt", "");
    let power = channel(&info, "log", "power");
    assert_eq!((&power["missing"], &power["min"]), (&json!(1), &json!(200.0)));
    assert_eq!(info["streams"][0]["start_s"], 1_709_546_400.0);
}

#[test]
fn perf_stat_is_read_with_any_separator() {
    let text = std::fs::read_to_string(fixture("logs/perf.txt")).unwrap();
    let in_german = text.replace(".00,", ",00,");
    for text in
        [";", "\t", "::", " "].map(|it| text.replace(',', it)).into_iter().chain([in_german, text])
    {
        let info = of_text(&text, "").unwrap();
        assert_near(&channel(&info, "log", "S1.power/energy-pkg/.watts")["mean"], 60.0, 1e-9);
        let cycles = &info["streams"][0]["channels"][4];
        assert_eq!(
            (&cycles["mean"], &cycles["missing_reasons"]),
            (&json!(1000.0), &json!({ "[not counted]": 1 }))
        );
    }
}

#[test]
fn parquet_and_any_other_table_take_the_same_options() {
    let info = import("frame.parquet", "--unit draw=mW");
    assert_eq!(
        (&channel(&info, "log", "draw")["energy_j"], &channel(&info, "log", "draw")["missing"]),
        (&json!(0.75), &json!(1))
    );
    for (text, options) in [
        (
            "Run 4\nn,tick,P\n1,0,5\n2,500,5\n3,1000,5\n",
            "--time-column tick --unit tick=ms --unit P=W",
        ),
        ("P [W]\n5\n5\n5\n", "--rate 2"),
        ("0 5\n0.5 5\n1 5\n", "--fields time[s],P[W]"),
        (
            "Date;Time;P (W)\n31.01.24;11:59:59,5 PM;5\n01.02.24;12:00:00 AM;5\n01.02.24;12:00:00,5 AM;5\n",
            "",
        ),
        ("time,P [W]\n23:59:59.5,5\n00:00:00,5\n00:00:00.5,5\n", ""),
    ] {
        assert_eq!(
            channel(&of_text(text, options).unwrap(), "log", "P")["energy_j"],
            5.0,
            "{text}"
        );
    }
}

#[test]
fn the_end_of_summer_time_needs_its_zone() {
    let text = "time,P [W]\n2024-10-27 02:59:58,5\n2024-10-27 02:59:59,5\n2024-10-27 02:00:00,5\n2024-10-27 02:00:01,5\n";
    assert!(
        of_text(text, "").is_err_and(|it| it.contains("backwards") && it.contains("--timezone"))
    );
    assert_eq!(
        channel(&of_text(text, "--timezone Europe/Berlin").unwrap(), "log", "P")["energy_j"],
        15.0
    );
}

#[test]
fn what_is_past_a_limit_or_is_no_text_is_refused_with_its_cause() {
    let endless = format!("time [s],a\n0,1\n1,\"{}", "x\n".repeat(1 << 20));
    let wide = format!(
        "time [s]{}\n0{}\n",
        String::from_iter((0..2000).map(|it| format!(",c{it}"))),
        ",1".repeat(2000)
    );
    for (text, words) in
        [(&*endless, "longer than 1 MiB"), (&wide, "above 1024"), ("PK\x03\x04", "workbook")]
    {
        assert!(of_text(text, "").unwrap_err().contains(words), "{words}");
    }
}
