//! `model` and `features`, on planted tables and on the virtual bench.

use std::fmt::Write;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::support::{Folder, assert_near, list, named, number, warns};

/// Six rows for each workload, of 40 W + 2 × `alu` + 0.5 × `memory` and a little noise.
fn table(workloads: std::ops::Range<u64>) -> String {
    let mut text = "workload,power [W],alu,memory,noise\n".to_owned();
    for workload in workloads {
        let mut rng = Pcg64Mcg::seed_from_u64(workload);
        for _ in 0..6 {
            let [alu, memory, noise] = [(); 3].map(|()| rng.random_range(0.0..100.0));
            let watts = 40.0 + 2.0 * alu + 0.5 * memory + rng.random_range(-0.5..0.5);
            writeln!(text, "w{workload},{watts},{alu},{memory},{noise}").unwrap();
        }
    }
    text
}

fn planted() -> Folder {
    let folder = Folder::new();
    folder.write("train.csv", table(0..12));
    folder
}

#[test]
fn each_family_predicts_from_its_file_on_workloads_it_did_not_see() {
    let folder = planted();
    folder.write("new.csv", table(10..16));
    for (family, most_pct) in [
        ("slr", 15.0),
        ("mlr", 0.5),
        ("mlr-i", 0.5),
        ("qmlr", 0.5),
        ("qmlr-i", 0.5),
        ("bp", 3.0),
        ("auto", 1.0),
    ] {
        let fit =
            folder.json(&format!("model fit train.csv --family {family} --out m.toml --force"));
        assert!(number(&fit["mape_held_out_pct"]) < most_pct, "{family}: {fit}");
        let validation = folder.json("model validate m.toml new.csv");
        assert!(number(&validation["mape_held_out_pct"]) < most_pct, "{family}: {validation}");
        let is_held_out = |name| named(&validation["workloads"], name)["held_out"] == true;
        assert_eq!(["w11", "w12"].map(is_held_out), [false, true]);
    }
}

#[test]
fn the_planted_counters_are_chosen_and_fitted() {
    let folder = planted();
    let steps = &folder.json("model select train.csv --method r2 --count 2")["steps"];
    assert_eq!([&steps[0]["counter"], &steps[1]["counter"]], ["alu", "memory"]);
    let fit = folder.json("model fit train.csv --family mlr --idle 40 --equal-weights");
    assert_near(&named(&fit["terms"], "alu")["coefficient"], 2.0, 0.01);
    assert_near(&named(&fit["terms"], "memory")["coefficient"], 0.5, 0.01);
}

#[test]
fn rows_beyond_the_training_range_are_flagged() {
    let folder = planted();
    folder.json("model fit train.csv --family mlr --out m.toml");
    folder.write("rows.csv", "workload,alu,memory,noise\na,50,50,50\nb,500,50,50\n");
    let predicted = folder.json("model predict m.toml rows.csv");
    assert_near(&predicted["power_w"][0], 165.0, number(&predicted["u95_w"][0]));
    assert_ne!(predicted["outside"][0], predicted["outside"][1]);
    assert!(warns(&predicted, "alu"), "{predicted}");
    folder.write("rows.csv", "workload,alu,noise\na,50,50\n");
    folder.refuses("model predict m.toml rows.csv", &["memory"]);
}

#[test]
fn useless_counters_and_too_few_rows_are_named() {
    let (folder, clean) = (Folder::new(), table(0..12));
    let wider = clean.lines().enumerate().map(|(row, line)| match row {
        0 => format!("{line},dead,twin\n"),
        _ => format!("{line},0,{}\n", line.split(',').nth(2).unwrap()),
    });
    folder.write("t.csv", String::from_iter(wider));
    let fit = folder.json("model fit t.csv --family mlr");
    assert!(warns(&fit, "dead") && warns(&fit, "twin"), "{fit}");
    folder.write("few.csv", Vec::from_iter(clean.lines().take(4)).join("\n"));
    folder.refuses("model fit few.csv --family mlr", &["rows"]);
}

#[test]
fn a_spreadsheets_total_is_no_workload() {
    let (folder, mut text) = (Folder::new(), "workload,a,power [W]\n".to_owned());
    (1..=8).for_each(|n| text += &format!("w{n},{n},{}\n", 50 + 10 * n + n % 2));
    folder.write("clean.csv", &text);
    folder.write("summed.csv", text + "Summe,36,764\n");
    let [clean, summed] =
        ["clean", "summed"].map(|it| folder.json(&format!("model fit {it}.csv --family mlr")));
    assert!(warns(&summed, "total of the others") && !warns(&clean, "total of the others"));
    assert!(summed["held_out"] == clean["held_out"], "{summed}");
}

#[test]
fn the_demos_capture_gives_back_its_planted_law() {
    let folder = Folder::new();
    folder.json("demo --out demo");
    let fit = folder.json("model fit demo --family flops");
    // The probes' planted errors are in the reference.
    let share = number(&fit["reference_u95_pct"]) / 100.0;
    assert!(fit["simulated"] == true && share < 0.02);
    assert_near(&fit["flops"]["base_w"], 72.0, 72.0 * share);
    assert_near(&fit["flops"]["joules_per_operation"], 1.02e-10, 1.02e-10 * share);
    assert_near(&fit["flops"]["idle_thread_share"], 0.71, 0.01);
}

#[test]
fn a_kernels_source_leads_to_its_predicted_power() {
    let folder = Folder::new();
    let kernels = [
        "fp32-fma",
        "fp64-fma",
        "int-mad",
        "sfu-sin",
        "shared-read",
        "l2-read",
        "dram-read",
        "dram-copy",
        "mix-fp32-l2",
        "mix-int-dram",
    ];
    let plan = kernels.map(|it| format!("[[kernels]]\nkernel = '{it}'\ncall_s = 0.01\n")).concat();
    folder.write("plan.toml", format!("repeats = 3\n{plan}"));
    folder.json("run plan.toml --bench virtual-modern --out capture");
    let features = |kernel: &str, registers: usize| {
        format!(
            "features suite --kernel {kernel} --arch sm_86 --threads 256 --registers {registers} \
             --loops 100 --buffers 1GiB --memory 24GiB"
        )
    };
    for (number, kernel) in kernels.iter().enumerate() {
        folder.json(&format!("{} --csv features.csv", features(kernel, 20 + 6 * number)));
    }
    let table = folder.json("model table capture --features features.csv --out t.csv");
    assert_eq!(table["rows"], kernels.len());
    folder.json("model fit t.csv --family mlr --out m.toml");
    let predicted = folder.json(&format!("{} --model m.toml", features("int-mad", 32)));
    let rows = folder.json("model predict m.toml t.csv");
    let row = list(&rows["workloads"]).iter().position(|it| it == "int-mad").unwrap();
    assert_near(&predicted["power_w"], number(&rows["power_w"][row]), 1e-6);
    assert_eq!((&predicted["blocks_per_sm"], &predicted["simulated"]), (&6.into(), &true.into()));
    folder.refuses("features suite --arch sm_86 --threads 256", &["--kernel"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_frequency_is_set_only_by_consent_and_is_put_back() {
    let folder = crate::monitor::bare();
    let file = |name: &str| format!("sys/devices/system/cpu/cpufreq/policy0/{name}_freq");
    std::fs::create_dir_all(folder.path(&file("x")).parent().unwrap()).unwrap();
    for (name, khz) in [
        ("cpuinfo_min", "800000"),
        ("cpuinfo_max", "3000000"),
        ("scaling_min", "800000"),
        ("scaling_max", "2900000"),
    ] {
        folder.write(&file(name), khz);
    }
    folder.script(
        "work",
        &format!(
            "cat {} > {}; exit 3",
            folder.path(&file("scaling_max")).display(),
            folder.path("seen").display()
        ),
    );
    folder.write("plan.toml", "repeats = 1\nrest_s = 0\nidle_s = 0.1\npause_s = 0.1\n[[kernels]]\ncommand = ['work']\nparameters = { cpu_mhz = [1200] }");
    let run = "run plan.toml --bench bench.toml --out capture --force";
    let bench = "[[instruments]]\nname = 'meter'\nprofile = 'hioki-3334'\naddress = 'ADDRESS'\n\
                 channels = [{ input = 0, rail = 'wall' }]\n[target]\ngpu = 'none'\n";
    let (_meter, address) = crate::instruments::emulate(&folder, "hioki-3334");
    let bench = bench.replace("ADDRESS", &address);
    folder.write("bench.toml", &bench);
    folder.refuses(run, &["may_set_cpu_frequency"]);
    folder.write("bench.toml", bench + "may_set_cpu_frequency = true\n");
    assert_eq!(folder.json("doctor --bench bench.toml")["ok"], true);
    let outcome = folder.try_json(run);
    assert!(folder.path("seen").exists(), "{outcome:?}");
    let khz = ["seen".to_owned(), file("scaling_min"), file("scaling_max")]
        .map(|it| folder.read(&it).trim().to_owned());
    assert_eq!(khz, ["1200000", "800000", "2900000"]);
}

#[test]
fn a_model_of_one_clock_flags_another_and_a_cut_file_is_refused() {
    let folder = Folder::new();
    let at = |mhz: &str| {
        let clean = table(0..12);
        let cell = |row: usize| if row == 0 { "frequency [MHz]" } else { mhz };
        String::from_iter(clean.lines().enumerate().map(|it| format!("{},{}\n", it.1, cell(it.0))))
    };
    folder.write("fast.csv", at("1800"));
    folder.write("slow.csv", at("900"));
    for family in ["mlr", "bp", "auto"] {
        folder.json(&format!("model fit fast.csv --family {family} --out m.toml --force"));
        let [fast, slow] =
            ["fast", "slow"].map(|it| folder.json(&format!("model predict m.toml {it}.csv")));
        assert!(fast["u95_w"][0].is_number() && slow["u95_w"][0].is_null(), "{family}");
        assert!(warns(&slow, "`frequency` outside"));
    }
    let whole = folder.read("m.toml");
    folder.write("m.toml", &whole[..whole.rfind("[[predictor.terms]]").unwrap()]);
    folder.refuses("model predict m.toml fast.csv", &["cut short"]);
}

#[test]
fn rows_of_no_known_workload_are_never_held_out() {
    let folder = planted();
    folder.json("model fit train.csv --family mlr --out m.toml");
    for (from, to) in [("\nw3,", "\n,"), ("\nw", "\nW")] {
        folder.write("other.csv", table(0..12).replace(from, to));
        assert!(folder.json("model validate m.toml other.csv")["mape_held_out_pct"].is_null());
    }
    folder.write("other.csv", table(0..12).replace("\nw3,", "\n,"));
    folder.refuses("model fit other.csv", &["other.csv:20", "no name"]);
}

#[test]
fn a_copy_of_the_power_and_a_wild_value_are_named() {
    let (folder, clean) = (Folder::new(), table(0..12));
    let wider = clean.lines().enumerate().map(|(row, line)| {
        let watts = line.split(',').nth(1).unwrap();
        match row {
            0 => format!("{line},package [J],copy,wrapped\n"),
            _ => format!("{line},{watts},{watts},{}\n", if row == 6 { 1.8e19 } else { row as f64 }),
        }
    });
    folder.write("t.csv", String::from_iter(wider));
    let fit = folder.json("model fit t.csv --family mlr");
    for words in ["`package` measures", "`copy` follows", "`wrapped` on line 7"] {
        assert!(warns(&fit, words), "{words}: {fit}");
    }
}

#[test]
fn repeats_of_one_monitored_command_are_one_workload() {
    let (folder, again) = (crate::released::released(), crate::released::released());
    std::fs::rename(folder.path("monitored"), folder.path("job-1")).unwrap();
    std::fs::rename(again.path("monitored"), folder.path("job-2")).unwrap();
    let table = folder.json("model table job-1 job-2 --out t.csv");
    assert!(table["rows"] == 2 && !warns(&table, "counts as a workload"), "{table}");
    let text = folder.read("t.csv");
    let workloads = Vec::from_iter(text.lines().skip(1).map(|line| line.split(',').next()));
    assert_eq!(workloads[0], workloads[1]);
}
