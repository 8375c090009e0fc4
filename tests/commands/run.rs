use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::instruments::emulate;
use crate::support::{
    Folder, PROGRAM, assert_near, list, named, number, signal, wait_until, warns,
};

const RUN: &str = "run plan.toml --bench bench.toml --out capture --force";

fn initialised() -> Folder {
    let folder = Folder::new();
    folder.json("init");
    folder
}

fn edit(folder: &Folder, file: &str, from: &str, to: &str) {
    assert!(folder.read(file).contains(from));
    folder.write(file, folder.read(file).replace(from, to));
}

fn remove_lines(folder: &Folder, holding: &str) {
    let text = folder.read("bench.toml");
    folder.write(
        "bench.toml",
        text.lines().filter(|line| !line.contains(holding)).collect::<Vec<_>>().join("\n"),
    );
}

#[test]
fn the_demo_runs_the_papers_campaign_and_says_that_it_is_simulated() {
    let folder = Folder::new();
    let table = folder.text("demo --verbose");
    assert!(
        table.starts_with("SIMULATED")
            && table.contains("2481 of 2481 markers")
            && table.contains("add-96x512")
    );
    let brief = folder.text("analyze demo.wattbench");
    assert!(brief.lines().nth(2).unwrap().starts_with("kernel") && brief.contains("add-96x512"));
    assert!(brief.starts_with("SIMULATED") && !brief.contains("markers"), "{brief}");
    folder.refuses("demo", &["demo.wattbench", "--force"]);
    let analysis = folder.json("analyze demo.wattbench");
    assert!(
        analysis["simulated"] == true
            && list(&analysis["kernels"]).len() == 124
            && list(&analysis["regions"]).len() == 2480
    );
    assert!(
        list(&analysis["kernels"])
            .iter()
            .all(|kernel| (500e-6..1e-3).contains(&number(&kernel["duration_s"])))
    );
    let circuit = folder.json("circuit fit demo.wattbench");
    assert_near(&named(&circuit["rails"], "pcie12")["resistances_ohm"]["board12"], 0.003, 0.0002);
    assert_eq!(
        folder.json("info demo.wattbench")["streams"][1]["channels"][0]["name"],
        "power.draw.instant"
    );
}

#[test]
fn one_seed_gives_one_result_and_the_plans_seed_sets_the_order() {
    let folder = initialised();
    let order = |analysis: &Value| {
        list(&analysis["regions"]).iter().map(|call| call["name"].clone()).collect::<Vec<_>>()
    };
    let first = folder.json(RUN);
    assert_eq!(first["regions"], folder.json(RUN)["regions"]);
    edit(&folder, "plan.toml", "seed = 1", "seed = 2");
    assert_ne!(order(&first), order(&folder.json(RUN)));
    edit(&folder, "plan.toml", "shuffle = true", "shuffle = false");
    assert_eq!(order(&folder.json(RUN))[..3], ["add-1x8", "add-1x8", "add-1x64"]);
}

#[test]
fn a_fitted_circuit_lets_a_later_run_measure_currents_alone() {
    let folder = initialised();
    let measured = folder.json(RUN);
    folder.json("circuit fit capture --out circuit.toml");
    remove_lines(&folder, "yokogawa");
    folder.refuses(RUN, &["bench.toml", "no voltage"]);
    edit(&folder, "bench.toml", "# circuit =", "circuit =");
    edit(&folder, "bench.toml", "50_000 ", "100_000 ");
    let estimated = folder.json(RUN);
    for (one, other) in list(&measured["kernels"]).iter().zip(list(&estimated["kernels"])) {
        assert_near(&other["power_w"], number(&one["power_w"]), 0.4);
        // The circuit hands on the error of the voltage probes that it was fitted with.
        assert_near(&other["power_u95_w"], number(&one["power_u95_w"]), 0.1);
    }
}

#[test]
fn wiring_faults_show_in_the_result() {
    let folder = initialised();
    remove_lines(&folder, "rail = \"pcie3v3\"");
    assert_eq!(folder.json(RUN)["coverage"]["missing"], json!(["pcie3v3"]));

    edit(
        &folder,
        "bench.toml",
        "rail = \"aux12\", range_v = 1",
        "rail = \"aux12\", range_v = 1, turns = 3, reversed = true",
    );
    let clipped = folder.json(RUN);
    assert!(
        warns(&clipped, "touch clipped samples")
            && named(&clipped["kernels"], "add-48x256")["energy_j"].is_null()
    );

    edit(&folder, "bench.toml", "seed = 1", "reversed_clamps = ['pcie12']");
    folder.refuses(RUN, &["`pcie12` is reversed", "the recording is in capture"]);
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_a_valid_capture() {
    let folder = initialised();
    edit(&folder, "plan.toml", "idle_s = 1.0", "idle_s = 3600");
    for (line, status, complete) in
        [(RUN, 1, false), ("record --bench virtual --out capture", 0, true)]
    {
        let mut running = folder.spawn(line);
        wait_until(|| {
            folder
                .try_json("verify capture")
                .is_ok_and(|verified| number(&verified["batches"]) > 3.0)
        });
        signal("INT", running.0.id());
        assert_eq!(running.0.wait().unwrap().code(), Some(status));
        let verified = folder.json("verify capture");
        assert!(verified["complete"] == complete && !warns(&verified, "killed"));
        std::fs::remove_dir_all(folder.path("capture")).unwrap();
    }
}

#[test]
fn the_agent_greets_plays_a_schedule_and_stops_at_the_end_of_its_input() {
    let mut agent = Folder::new().spawn("agent --simulate paper");
    let mut input = agent.0.stdin.take().unwrap();
    let lines = BufReader::new(agent.0.stdout.take().unwrap()).lines();
    let mut messages = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let greeting = messages.next().unwrap();
    assert!(greeting["wattbench_agent"] == 1 && greeting["simulated"] == true);
    writeln!(
        input,
        "nonsense\n{}",
        json!({ "schedule": [{ "do": "marker", "pattern": "101", "chip_ns": 1_000_000 }] })
    )
    .unwrap();
    assert!(messages.any(|message| message["failed"]["cause"].is_string()));
    let marker = messages.find(|message| message["events"].is_array()).unwrap()["events"][0].take();
    assert_near(&marker["end_ns"], number(&marker["start_ns"]) + 3e6, 1e4);
    assert!(messages.any(|message| message["done"].is_object()));
    drop(input);
    assert!(agent.0.wait().unwrap().success());
}

#[cfg(unix)]
#[test]
fn an_agent_behind_a_command_is_reached_through_shell_noise_and_its_faults_are_named() {
    let folder = initialised();
    let (_emulator, address) = emulate(&folder, "powersensor3");
    let with_target = |script: &str| {
        let command = json!(["sh", "-c", script, PROGRAM]);
        folder.write("bench.toml", format!(
            "card_rails = ['slot']\ntarget.command = {command}\n\
             instruments = [{{ name = 'meter', profile = 'powersensor3', address = '{address}', channels = [{{ input = 0, rail = 'slot' }}] }}]"
        ));
    };
    for (script, words) in [
        ("exit 3", "the agent ended"),
        ("echo '{\"wattbench_agent\":99}'; cat", "protocol 99"),
        ("echo '{\"wattbench_agent\":1}'; cat", "the same version"),
        ("CUDA_VISIBLE_DEVICES= exec \"$0\" agent", "no GPU"),
    ] {
        with_target(script);
        folder.refuses(RUN, &[words]);
        assert!(!folder.path("capture").exists());
    }
    // This agent's card is not the one that the emulator measures, so the run ends in a refusal.
    with_target("printf 'Welcome!\\nno newline'; exec \"$0\" agent --simulate paper");
    folder.refuses(RUN, &["the recording is in capture"]);
    let info = folder.json("info capture");
    assert!(info["complete"] == true && info["events"]["marker"] == 181);
}

#[test]
fn a_bench_with_no_instrument_measures_with_the_cards_own_sensor() {
    let folder = Folder::new();
    folder.write("bench.toml", "[simulation]");
    folder.write(
        "plan.toml",
        "kernels = [{ kernel = 'add', parameters = { blocks = 96, threads = 512 } }]",
    );
    let analysis = folder.json(RUN);
    assert!(
        analysis["markers"]["found"] == 2
            && analysis["power"] == json!(["sensor:power.draw.instant"])
    );
    let kernel = &analysis["kernels"][0];
    let reference = folder.json("run plan.toml --bench virtual --out reference");
    assert_near(&kernel["duration_s"], 1.0, 0.1);
    assert_near(
        &kernel["power_w"],
        number(&reference["kernels"][0]["power_w"]),
        number(&kernel["power_u95_w"]),
    );
}
