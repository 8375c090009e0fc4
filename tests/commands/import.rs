use serde_json::{Value, json};

use crate::support::{Folder, assert_near, list, named, warns};

const CLEAN: &str = "time [s],slot.current [A],slot.voltage [V],state\n\
    0.00,1.5,12.25,idle\n\
    0.25,2.5,12.25,busy\n\
    0.50,2.5,12.25,busy\n\
    0.75,1.5,12.25,idle\n";

const NVIDIA_SMI: &str = "timestamp, pstate, clocks.current.sm [MHz], power.draw [W]\n\
    2024/03/05 10:00:00.000, P0, 1800 MHz, 100.00 W\n\
    2024/03/05 10:00:00.100, P0, 1800 MHz, [N/A]\n\
    timestamp, pstate, clocks.current.sm [MHz], power.draw [W]\n\
    2024/03/05 10:00:00.200, P2, 1700 MHz, 200.00 W\n\
    2024/03/05 10:00:00.300, P2, 1700 MHz, 200.00 W\n\
    2024/03/05 10:00:00.400, P2, 17";

fn import(content: impl AsRef<[u8]>, options: &str) -> Result<Value, String> {
    let folder = Folder::new();
    folder.write("table.csv", content);
    folder.try_json(&format!("import table.csv --out capture {options}"))
}

#[track_caller]
fn assert_refused(content: &str, words: &[&str]) {
    let message = import(content, "").unwrap_err();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn a_plain_table_becomes_a_stream_with_its_rails_power() {
    let info = import(CLEAN, "").unwrap();
    let stream = named(&info["streams"], "table");
    assert_eq!(
        (&info["complete"], &stream["samples"], &stream["gaps"], &stream["duration_s"]),
        (&json!(true), &json!(4), &json!(0), &json!(0.75))
    );
    let power = named(&stream["channels"], "power");
    assert_near(&power["mean"], 24.5, 1e-12);
    assert_near(&power["energy_j"], 12.25 * (0.5 + 0.625 + 0.5), 1e-12);
    assert_eq!(named(&stream["channels"], "state")["mean"], Value::Null);
}

#[test]
fn files_as_people_save_them_give_the_clean_files_result() {
    let utf16: Vec<u8> = format!("\u{feff}{}", CLEAN.replace(',', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let variants = [
        CLEAN.replace('\n', "\r\n").into_bytes(),
        CLEAN.replace('\n', "\n\n,,,\n").into_bytes(),
        CLEAN.trim_end().into(),
        format!("\u{feff}Bench 2, morning\nTime,10:30\n\n{CLEAN}").into_bytes(),
        CLEAN
            .replace(',', ";")
            .replace(".0", ",0")
            .replace(".2", ",2")
            .replace(".5", ",5")
            .replace(".7", ",7")
            .into_bytes(),
        CLEAN.replace("time [s]", "Time (s)").replace("current [A]", "Current [a]").into_bytes(),
        CLEAN.replace(',', " , ").replace('\n', ",\n").into_bytes(),
        CLEAN
            .replace("[A]", "[mA]")
            .replace(",1.5,", ",1500,")
            .replace(",2.5,", ",\"2,500.0\",")
            .into_bytes(),
        CLEAN
            .replace(" [s]", "")
            .replace(" [A]", "")
            .replace(" [V],state", ",state\n(s),(A),(V),")
            .into_bytes(),
        utf16,
    ];
    let clean = import(CLEAN, "").unwrap();
    for variant in variants {
        assert_eq!(
            import(&variant, "").as_ref(),
            Ok(&clean),
            "{}",
            String::from_utf8_lossy(&variant)
        );
    }
}

#[test]
fn an_nvidia_smi_log_keeps_its_missing_readings_missing() {
    let info = import(NVIDIA_SMI, "--timezone Europe/Berlin").unwrap();
    let (stream, channels) = (&info["streams"][0], &info["streams"][0]["channels"]);
    assert_eq!((&stream["samples"], &stream["start_s"]), (&json!(4), &json!(1_709_629_200.0)));
    let power = named(channels, "power.draw");
    assert_eq!((&power["missing"], &power["missing_reasons"]), (&json!(1), &json!({ "[N/A]": 1 })));
    // A straight line bridges it, as in every command.
    assert_near(&power["energy_j"], 50.0, 1e-9);
    assert_eq!(
        (
            &named(channels, "clocks.current.sm")["max"],
            &named(channels, "clocks.current.sm")["unit"]
        ),
        (&json!(1.8e9), &json!("Hz"))
    );
    assert!(warns(&info, "cut short") && warns(&info, "lacks 1 value"));
}

#[test]
fn a_hole_is_a_gap_that_no_energy_includes() {
    let rows: String = (0..20_000)
        .filter(|row| !(9000..9500).contains(row) && *row != 100)
        .map(|row| format!("{row}000000,50000\n"))
        .collect();
    let info = import(format!("t_ns,power [mW]\n{rows}"), "").unwrap();
    assert_eq!(info["streams"][0]["gaps"], 2);
    assert_near(
        &info["streams"][0]["channels"][0]["energy_j"],
        50.0 * (19.999 - 0.501 - 0.002),
        1e-6,
    );
    assert!(warns(&info, "2 gap(s)"));
    assert_eq!(
        import(format!("t_ns,power [mW]\n{rows}"), "--max-interval 0.01").unwrap()["streams"][0]["gaps"],
        1
    );
}

#[test]
fn what_is_ambiguous_names_the_option_that_settles_it() {
    let dates = "timestamp,power [W]\n03/04/2024 10:00:00,5\n03/04/2024 10:00:01,5\n";
    assert_refused(dates, &["table.csv:2", "--date-order"]);
    assert_eq!(
        import(dates, "--date-order mdy").unwrap()["streams"][0]["start_s"],
        1_709_546_400.0
    );
    let numbers = "time [s];power [W]\n0;1,500\n1;1,500\n";
    assert_refused(numbers, &["table.csv:2", "--decimal"]);
    assert_eq!(
        import(numbers, "--decimal comma").unwrap()["streams"][0]["channels"][0]["mean"],
        1.5
    );
}

#[test]
fn bad_tables_are_refused_with_their_line() {
    for ending in ["\n", "\r\n"] {
        let table =
            |rows: &str| format!("time [s],power [W]\n0,1\n\n1,1\n{rows}").replace('\n', ending);
        assert_refused(&table("0.5,1\n"), &["table.csv:5", "backwards"]);
        assert_refused(&table("2,high\n"), &["table.csv:5", "`high` is not a number"]);
        assert_refused(&table("#DIV/0!,1\n"), &["table.csv:5", "not a time"]);
        assert_refused(&table("2,1,5\n"), &["table.csv:5", "2 cells"]);
        assert_refused(&table("2\n3,1\n"), &["table.csv:5", "2 cells"]);
        assert_refused(&table("1,1\n1,1\n"), &["repeat the time"]);
    }
    assert_refused("", &["no header"]);
    assert_refused("workload,bmc [W]\n1,2\n", &["no header", "time column"]);
    assert_refused("time [s],power [W]\n", &["no rows"]);
    assert_refused("time [V],power [W]\n0,1\n", &["not a unit of time"]);
    assert_refused("time [s],a [W],a [W]\n0,1,1\n", &["two columns"]);
}

#[test]
fn bad_events_are_refused_with_their_line() {
    let folder = Folder::new();
    folder.write("table.csv", CLEAN);
    for (row, words) in [
        ("kernel,k,20,10", "ends before"),
        ("marker,1.1111E+12,10,20", "not a marker pattern"),
        ("kernel,k,1.68884E+18,1.68884E+18", "precise enough"),
        ("kernel,,10,20", "empty"),
    ] {
        folder.write("events.csv", format!("kind,name,start_ns,end_ns\n{row}\n"));
        folder.refuses(
            "import table.csv --events events.csv --out capture",
            &["events.csv:2", words],
        );
    }
    folder.write(
        "events.csv",
        "Kind;Name;Start_ns;End_ns;Loops\nKernel;k;10;20;1000,0\nphase;warm-up;0;5;\n",
    );
    let info = folder.json("import table.csv --events events.csv --out capture");
    assert_eq!(info["events"], json!({ "kernel": 1, "phase": 1 }));
    assert_eq!(list(&info["streams"]).len(), 1);
}

#[test]
fn placeholders_and_power_far_above_its_limit_are_missing_with_their_reasons() {
    let row = |second: usize| {
        let codes = ["-1", "65535", "9.91e37", "593", "4294967.295"];
        let draw = if second % 4 == 2 { codes[second / 4] } else { "100" };
        let clamp = ["0.4", "-0.7", "-1", "0.1"][second % 4];
        format!("{second},{draw},115,600,{clamp}\n")
    };
    let header = "time [s],power.draw [W],power.limit [W],wall [W],clamp [A]\n";
    let info = import(header.to_owned() + &String::from_iter((0..20).map(row)), "").unwrap();
    let channel = |name| named(&info["streams"][0]["channels"], name);
    assert!(channel("power.draw")["min"] == 100.0 && channel("power.draw")["max"] == 100.0);
    assert_eq!(
        channel("power.draw")["missing_reasons"],
        json!({
            "placeholder -1": 1,
            "placeholder 65535": 1,
            "placeholder 4294967.295": 1,
            "overload": 1,
            "far above the power limit of 115 W": 1,
        })
    );
    assert!(channel("wall")["missing"] == 0 && channel("clamp")["missing"] == 0);
    assert_eq!(channel("clamp")["min"], -1.0);
}

#[test]
fn the_table_of_a_log_leads_with_its_energy_and_folds_the_rest() {
    let folder = Folder::new();
    let rows = "0,1400,P0,-1e-10\n1,1400,P0,100.5\n2,1400,P0,100.5\n";
    folder.write("log.csv", format!("time [s],clock [MHz],state,draw [W]\n{rows}"));
    let words = |text: String| Vec::from_iter(text.split_whitespace()).join(" ");
    let brief = words(folder.text("import log.csv --out capture"));
    let expected = "draw 150.75 ± 53.87 J 0.00 67.00 100.50 W with --verbose: clock, state";
    assert!(brief.ends_with(expected), "{brief}");
    let whole = words(folder.text("info capture --verbose"));
    assert!(whole.contains("clock 1.4000 1.4000 1.4000 GHz"), "{whole}");
}
