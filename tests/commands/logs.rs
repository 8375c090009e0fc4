//! Logs in the shapes that people have. Those in `tests/fixtures/shapes` have made-up values.

use serde_json::{Value, json};

use crate::support::{Folder, assert_near, fixture, list, named, notes, number, warns};

pub fn with(files: &[&str]) -> Folder {
    let folder = Folder::new();
    files.iter().for_each(|name| folder.copy_in(&fixture("shapes").join(name)));
    folder
}

fn of_text(text: impl AsRef<[u8]>, options: &str) -> Result<Value, String> {
    let folder = Folder::new();
    folder.write("log", text);
    folder.try_json(&format!("import log --out capture {options}"))
}

pub fn rows(header: &str, count: usize, row: impl Fn(usize) -> String) -> String {
    String::from_iter(
        [header.to_owned()].into_iter().chain((0..count).map(row)).map(|it| it + "\n"),
    )
}

#[track_caller]
pub fn channel<'a>(info: &'a Value, address: &str) -> &'a Value {
    let (stream, name) = address.split_once(':').unwrap();
    named(&named(&info["streams"], stream)["channels"], name)
}

#[track_caller]
fn assert_energy(info: &Value, address: &str, joules: f64) {
    assert_near(&channel(info, address)["energy_j"], joules, 1e-6 * joules);
}

#[track_caller]
fn assert_refused(text: &str, options: &str, words: &[&str]) {
    let message = of_text(text, options).unwrap_err();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

fn names(info: &Value) -> Vec<&str> {
    list(&info["streams"]).iter().map(|stream| stream["name"].as_str().unwrap()).collect()
}

/// The energies are NumPy's trapezoids.
#[test]
fn every_shape_gives_its_energy() {
    for (file, options, address, joules) in [
        ("long-two-meters.csv", "", ".wattmetre_power_watt:value", 11_762.975),
        ("long-sockets.txt", "--unit power=W", ".N0.package:power", 5.5874),
        ("smi-stalls.csv", "", ":power.draw", 9_425.934_715),
        ("excel-serial-dates.csv", "", ":power", 2851.5),
        ("tegrastats.log", "", ":VDD_IN", 129.2105),
        ("unit-suffix.csv", "", ":power_w", 2298.365),
        ("unit-suffix.csv", "", ":n1_watts", 2298.365),
        ("unit-before-qualifier.csv", "", ":Board Pwr(W) (API)", 2298.365),
        ("unit-before-qualifier.csv", "", ":Battery Power [uW] (Raw)", 2298.365),
        ("dcgm-gpuid-blocks.csv", "", ".gpu0:Watts", 114.918_25),
        ("gpu-index-column.csv", "", ".gpu0:power_w", 2298.365),
        ("hwinfo.csv", "", ":CPU Package Power", 2298.365),
        ("power-gadget.csv", "", ":Processor Power_0", 2298.365),
        ("frameview.csv", "", ":NV Pwr(W) (API)", 114.918_25),
        ("turbostat.txt", "--rate 0.2", ":PkgWatt", 11_491.825),
        ("smi-default-table.log", "", ":power.draw", 2298.0),
        ("powermetrics.txt", "", ":CPU Power", 129.2105),
        ("mllog.txt", "", ":power", 4596.0),
        ("smi-one-column.csv", "--rate 1", ":power.draw", 2298.365),
        ("header-extra-cell.txt", "", ":Power", 2298.365),
        ("nul-run.txt", "", ":GPU Power", 2298.365),
    ] {
        let text = std::fs::read(fixture("shapes").join(file)).unwrap();
        let info = of_text(text, options).unwrap_or_else(|error| panic!("{file}: {error}"));
        let (stream, found) = (&info["streams"][0], channel(&info, &format!("log{address}")));
        assert!((number(&found["energy_j"]) / joules - 1.0).abs() < 1e-6, "{file}: {found}");
        assert!(stream["gaps"] == 0 && found["missing"] == 0, "{file}: {stream}");
    }
}

#[test]
fn devices_are_told_apart_by_name_by_their_bursts_or_by_a_restart() {
    let watts = |device: usize| [100, 300][device];
    let by_name =
        rows("time [s],rail,p [W]", 20, |n| format!("{n},{},{}", ["a", "b"][n % 2], watts(n % 2)));
    let in_bursts = rows("time [s],which,p [W]", 20, |n| {
        format!("{}.00{},{},{}", n / 2 * 2, n % 2, ["a", "b"][n % 2], watts(n % 2))
    });
    let in_blocks = rows("time [s],which,p [W]", 20, |n| {
        format!("{},{},{}", n % 10 * 2, ["a", "b"][n / 10], watts(n / 10))
    });
    for text in [by_name, in_bursts, in_blocks] {
        let info = of_text(&text, "").unwrap();
        assert_energy(&info, "log.a:p", 1800.0);
        assert_energy(&info, "log.b:p", 5400.0);
        assert!(notes(&info, "2 streams"));
    }
}

#[test]
fn a_second_device_is_found_long_after_the_first_rows() {
    let text = rows("gpu,time [s],p [W]", 10_000, |n| {
        format!("{},{},{}", n / 5000, n % 5000, 100 + n / 5000)
    });
    let info = of_text(text, "").unwrap();
    assert_energy(&info, "log.gpu0:p", 499_900.0);
    assert_energy(&info, "log.gpu1:p", 504_899.0);
}

#[test]
fn the_states_of_one_device_split_nothing_unless_asked() {
    let text = rows("time [s],name,gpu,index,p [W]", 60, |n| {
        format!(
            "{n},{},{},{n},100",
            ["idle", "busy"][n / 10 % 2],
            [0, 99, 100, 100, 99, 0, 0][n % 7]
        )
    });
    let info = of_text(&text, "").unwrap();
    assert!(names(&info) == ["log"] && list(&info["warnings"]).is_empty(), "{info}");
    assert_eq!(names(&of_text(&text, "--split name").unwrap()), ["log.idle", "log.busy"]);
    assert_refused(&text, "--split absent", &["`absent`"]);

    let doubtful = rows("time [s],which,p [W]", 20, |n| format!("{n},{},100", ["a", "b"][n % 2]));
    assert!(warns(&of_text(&doubtful, "").unwrap(), "--split 'which'"));
    assert!(!warns(&of_text(&doubtful, "--split none").unwrap(), "--split"));
}

#[test]
fn a_long_tables_values_take_each_rows_unit() {
    let text = rows("time [s],metric,value,unit", 20, |n| {
        format!("{},{}", n / 2, ["draw,5000,mW", "heat,40,C"][n % 2])
    });
    for options in ["", "--unit value=mW"] {
        let info = of_text(&text, options).unwrap();
        assert_energy(&info, "log.draw:value", 45.0);
        let heat = channel(&info, "log.heat:value");
        assert_eq!((&heat["mean"], &heat["energy_j"]), (&json!(40.0), &Value::Null));
    }
}

#[test]
fn devices_with_no_column_are_refused_and_the_remedy_is_right() {
    let text = rows("time [s],p [W]", 40, |n| format!("{},{}", n / 2, [100, 300][n % 2]));
    assert_refused(&text, "", &["--gpus 2"]);
    assert_refused(&text, "--rate 2", &["--gpus 2"]);
    assert_energy(&of_text(&text, "--gpus 2").unwrap(), "log.gpu1:p", 5700.0);
    let untimed = rows("power.draw [W]", 40, |n| [100, 300][n % 2].to_string());
    assert_refused(&untimed, "--rate 1", &["--gpus 2"]);
    assert_energy(&of_text(&untimed, "--rate 1 --gpus 2").unwrap(), "log.gpu1:power.draw", 5700.0);
}

#[test]
fn rows_that_share_a_rounded_time_are_spread_over_it() {
    let stamped = |period_ms: usize| {
        rows("timestamp,power_w", 9000, |n| {
            format!("{},100", 1_700_000_000 + (n * period_ms + 500) / 1000)
        })
    };
    let drifting = of_text(stamped(107), "").unwrap();
    assert_near(&drifting["streams"][0]["duration_s"], 8999.0 * 0.107, 0.25);
    assert!(drifting["streams"][0]["samples"] == 9000 && warns(&drifting, "spread evenly"));
    assert_refused(&stamped(100), "", &["--split", "--rate 10"]);
    assert_refused(&stamped(100), "--rate 1000", &["--rate 10"]);
    assert_energy(&of_text(stamped(100), "--rate 10").unwrap(), "log:power_w", 89_990.0);
}

#[test]
fn a_rate_never_replaces_a_files_times_and_an_option_may_be_for_one_file() {
    let folder = with(&["rate-daq2.csv", "rate-sensor.csv"]);
    let import = "import rate-daq2.csv rate-sensor.csv --force --out capture";
    for (rate, is_unused) in
        [("1000", true), ("rate-daq2.csv:1000", false), ("rate-daq2:1000", false)]
    {
        let info = folder.json(&format!("{import} --rate {rate}"));
        assert_energy(&info, "rate-daq2:power", 9.981_825);
        assert_energy(&info, "rate-sensor:power", 8.4805);
        assert_eq!(warns(&info, "keeps its own times"), is_unused);
    }
    let info = folder.json(&format!("{import} --rate 1000 --unit rate-sensor:power=mW"));
    assert_energy(&info, "rate-daq2:power", 9.981_825);
    assert_energy(&info, "rate-sensor:power", 8.4805e-3);
    folder.refuses(&format!("{import} --rate daq:1000"), &["`daq`", "rate-daq2.csv"]);
    folder.refuses(&format!("{import} --rate 1000 --skip rate-sensor:aux"), &["rate-sensor:aux"]);
    let replaced = folder.json("import rate-sensor.csv --skip time --rate 1 --out other");
    assert_eq!(replaced["streams"][0]["duration_s"], 19.0);
}

#[test]
fn a_stall_is_bridged_within_its_uncertainty_and_a_hole_says_what_is_covered() {
    // The load pauses during the stall, unseen, and again later.
    let log = |header: &str, stall_s: usize| {
        rows(header, 40, |n| {
            let watts = if (30..35).contains(&n) { 100 } else { 300 };
            format!("{},{watts}", 1_700_000_000 + n + if n < 20 { 0 } else { stall_s })
        })
    };
    for name in ["power_w", "power.draw"] {
        let header = format!("timestamp,{name}");
        let [steady, stalled, broken] =
            [0, 4, 100].map(|it| of_text(log(&header, it), "--accuracy 0").unwrap());
        let address = format!("log:{name}");
        assert_energy(&stalled, &address, 10_700.0 + 4.0 * 300.0);
        assert!(stalled["streams"][0]["gaps"] == 0 && warns(&stalled, "stalled 1 time(s)"));
        let [steady_j, stalled_j] =
            [&steady, &stalled].map(|it| number(&channel(it, &address)["u95_j"]));
        let added_j = (stalled_j * stalled_j - steady_j * steady_j).sqrt();
        assert!(added_j > 0.9 * 4.0 * 200.0, "{steady_j} {stalled_j}");
        assert_energy(&broken, &address, 10_400.0);
        assert_near(&channel(&broken, &address)["covered_pct"], 100.0 * 38.0 / 139.0, 1e-3);
        assert!(warns(&broken, "cover 27.3% of its time"));
    }
}

#[test]
fn times_and_units_are_read_as_people_name_them() {
    for (header, first, second) in [
        ("ts,Consumption/W", "1700000000000,5", "1700000002000,5"),
        ("TimeStampUs,P (W)", "7000000,5", "9000000,5"),
        ("TIMESTAMPUS,WATTS", "7000000,5", "9000000,5"),
        ("timestamp temp power_mW", "1700000000 40 5000", "1700000002 40 5000"),
        ("time;P (W)", "37,073;5,0", "39,073;5,0"),
        ("epoch,gpu_w", "1700000000.5,5", "1700000002.5,5"),
        ("day,clock,draw", "2025-03-14,23:59:59,5000 mW", "2025-03-15,00:00:01,5 W"),
        ("when,Watts", "Fri Mar 14 10:00:00 2025,5", "Fri Mar 14 10:00:02 2025,5"),
        ("when,Watts", "01/02/2025 23:59:59,5", "02/02/2025 00:00:01,5"),
        ("cpu_time,elapsed_s,power_mW", "1,0,5000", "90,2,5000"),
        ("2025-03-14 10:00:00, 5 W", "2025-03-14 10:00:01, 5 W", "2025-03-14 10:00:02, 5 W"),
    ] {
        let info = of_text(format!("{header}\n{first}\n{second}\n"), "")
            .unwrap_or_else(|it| panic!("{header}: {it}"));
        let channels = list(&info["streams"][0]["channels"]);
        assert_near(&channels[channels.len() - 1]["energy_j"], 10.0, 1e-9);
    }
    assert_refused("time,p [W]\n0,5\n500,5\n1000,5\n", "", &["--unit 'time=ms'"]);
    let unsure = "time,p [W]\n45730.50,5\n45730.51,5\n45730.52,5\n";
    assert_refused(unsure, "", &["--unit 'time=d'"]);
    assert_energy(&of_text(unsure, "--unit time=d").unwrap(), "log:p", 5.0 * 1728.0);
}

#[test]
fn an_import_that_finds_no_power_says_how_to_name_one() {
    let text = "time [s],power,image_w\n0,5,640\n1,5,640\n";
    let info = of_text(text, "").unwrap();
    assert!(warns(&info, "--unit 'power=W'") && channel(&info, "log:image_w")["unit"].is_null());
    assert!(list(&of_text(text, "--unit power=W").unwrap()["warnings"]).is_empty());
    let counter = rows("time [s],energy_uj", 30, |n| format!("{n},{}", 5_000_000 * n + 7));
    assert_energy(&of_text(counter, "").unwrap(), "log:energy_uj", 145.0);
}

#[test]
fn messages_and_summaries_are_left_out_but_a_new_header_is_refused() {
    let header = "time [s],a [W],b [W]";
    let info =
        of_text(format!("{header}\n0,5,1\nlink lost\n1,5,1\n2,5,1\nTotal,10,2\n"), "").unwrap();
    assert_energy(&info, "log:a", 10.0);
    assert!(warns(&info, "first at line 3") && warns(&info, "from line 6 on"));
    assert_refused(
        &format!("{header}\n0,5,1\ntime [s],b [W],a [W]\n1,1,5\n"),
        "",
        &["log:3", "new header"],
    );
    let summed = "app,time [s],a [W]\nx,1,5\nx,2,5\nTotal,3,10\n";
    assert_energy(&of_text(summed, "").unwrap(), "log:a", 5.0);
    let narrow = format!("{header}\n0,5\n1,5\n2,5\n");
    assert_refused(&narrow, "", &["3 cells", "--fields"]);
    assert_energy(&of_text(narrow, "--fields time[s],b[W]").unwrap(), "log:b", 10.0);
    let torn = of_text(["time [s],a [W]\n0,125\n1,12", "2,125\n"].join("\0\0\0"), "").unwrap();
    assert!(channel(&torn, "log:a")["min"] == 125.0 && warns(&torn, "NUL"));
}

#[test]
fn a_windows_tool_may_repeat_a_powers_name() {
    let text = b"Date , GPU Temperature [\xb0C] , GPU Power [W] , GPU Power [W] ,\r\n\
        2025-03-14 10:00:00 , 40 , 5 , 7 ,\r\n2025-03-14 10:00:02 , 40 , 5 , 7 ,\r\n";
    let info = of_text(text, "").unwrap();
    assert_energy(&info, "log:GPU Power 2", 14.0);
    assert_eq!(channel(&info, "log:GPU Temperature")["unit"], "C");
}

#[test]
fn each_tools_own_format_is_read() {
    let second = |n: usize| 1_700_000_000 + n;
    let amd = rows("TIMESTAMP  GPU  POWER   GPU_T  ENC%      VRAM_USAGE", 6, |n| {
        format!(
            "{}    {}  {} W   49 °C   N/A    0.3/ 48.0 GB",
            second(n / 2),
            n % 2,
            [100, 5][n % 2]
        )
    });
    let amd_csv = rows("timestamp,gpu,power_usage,gfx", 6, |n| {
        format!("{},{},{},9", second(n / 2), n % 2, [100, 5][n % 2])
    });
    let dcgm = rows("#Entity   POWER   TMPTR\nID   W   C", 6, |n| {
        format!("GPU {}   {}   40", n % 2, [100, 5][n % 2])
    });
    let turbostat = rows("turbostat version 1", 3, |n| {
        let time = second(n);
        format!(
            "Time_Of_Day_Seconds\tCore\tBusy%\tPkgWatt\n{time}.5\t-\t9\t5.00\n{time}.4\t0\t9\t2.50\n{time}.4\t1\t9"
        )
    });
    let untimed_jetson =
        rows("", 3, |_| "RAM 1/2MB (lfb 3x4MB) GPU@41C POM_5V_IN 5000/4000".to_owned());
    let json =
        rows("", 3, |n| format!(r#"{{"timestamp": {}, "gpu": {{"power_w": 5}}}}"#, second(n)));
    let bmc = rows("", 3, |n| {
        format!(
            "  Instantaneous power reading:  5 Watts\n  IPMI timestamp:  Fri Mar 14 10:00:0{n} 2025"
        )
    });
    let printed =
        rows("starting", 3, |n| format!("[2025-03-14 10:00:0{n}] INFO: power=5.0W step=3"));
    for (text, options, address) in [
        (&amd, "", "log.gpu1:power"),
        (&amd_csv, "", "log.gpu1:power_usage"),
        (&dcgm, "--rate 1", "log.gpu1:power.draw"),
        (&turbostat, "", "log:PkgWatt"),
        (&untimed_jetson, "--rate 1", "log:POM_5V_IN"),
        (&json, "", "log:gpu.power_w"),
        (&bmc, "", "log:Instantaneous power reading"),
        (&printed, "", "log:power"),
    ] {
        let info = of_text(text, options).unwrap_or_else(|error| panic!("{text}{error}"));
        assert_energy(&info, address, 10.0);
    }
    assert_refused(&dcgm, "", &["dcgmi dmon has no times", "--rate 1"]);
    assert_refused(":::MLLOG {\"time_ms\": 1, \"key\": \"seed\"}\n", "", &["MLLOG", "no readings"]);
    assert_refused("[{\"power\": 5}]", "", &["JSON document"]);
    assert_refused("<?xml version=\"1.0\"?>\n<plist>", "", &["plist"]);
}

#[test]
fn perf_stat_keeps_its_first_interval() {
    let line = |time_s, joules| {
        format!("     {time_s}00000000,{joules}.00,Joules,power/energy-pkg/,1000000000,100.00,,\n")
    };
    let folder = Folder::new();
    folder.write(
        "log",
        [line("1.0", 50), line("2.0", 20), line("3.0", 40), line("3.5", 15)].concat(),
    );
    assert_energy(&folder.json("import log --out capture"), "log:power/energy-pkg/.watts", 125.0);
    assert_near(&folder.json("summarize capture")["totals"][0]["energy_j"], 125.0, 1e-3);
}

#[test]
fn the_preview_shows_the_devices_the_times_and_the_events() {
    let folder = with(&["long-sockets.txt", "events-as-dates.csv"]);
    let preview = folder.json("import long-sockets.txt --events events-as-dates.csv --preview");
    let table = &preview["tables"][0];
    assert_eq!((&table["streams"], &table["split_by"]), (&json!(4), &json!(["socket", "domain"])));
    assert_eq!(table["stream_names"][3], "long-sockets.N1.ram");
    assert!(warns(&preview, "--unit 'power=W'"));
    assert_eq!(preview["events"]["columns"][3]["role"], "end");
}
