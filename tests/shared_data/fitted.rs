//! Kernels that are briefer than a sensor's update, from its log alone.

use crate::hard::{assert_covered, hard, judged};
use crate::support::{assert_near, list, number};
use crate::with;

trials![
    real_pulses_are_recovered_with_another_runs_certificate_and_no_meter,
    the_phases_of_a_step_are_recovered_with_no_certificate,
];

fn real_pulses_are_recovered_with_another_runs_certificate_and_no_meter() {
    for (card, meter_j, error, most_u95) in
        [("rtx3090", 1760.1, 0.02, 0.06), ("a100", 764.4, 0.05, 0.1)]
    {
        let step =
            ["meter", "nvidia-smi"].map(|it| format!("meter-and-sensor/{card}-step/{it}.csv"));
        let certified = with(&[&step[0], &step[1]]);
        certified.json("import meter.csv nvidia-smi.csv --accuracy 0 --out exact");
        certified.json("sensor characterize exact --sensor nvidia-smi:power.draw.instant --reference meter:power --out card.toml");
        let files =
            ["nvidia-smi", "events"].map(|it| format!("meter-and-sensor/{card}-square/{it}.csv"));
        let folder = with(&[&files[0], &files[1]]);
        folder.write("card.toml", certified.read("card.toml"));
        folder.json("import nvidia-smi.csv --events events.csv --out capture");
        let analysis = folder.json("analyze capture --certificate card.toml");
        let (kernel, calls) = (&analysis["kernels"][0], list(&analysis["regions"]).len() as f64);
        let (true_j, u95_j) = (meter_j / calls, number(&kernel["u95_j"]));
        println!("{card}: {} ± {u95_j} J, and the meter has {true_j}", kernel["energy_j"]);
        assert!(kernel["method"] == "fitted" && u95_j <= most_u95 * true_j, "{kernel}");
        assert_near(&kernel["energy_j"], true_j, u95_j.min(error * true_j));

        // Between regions there may be unnamed work, which leaves the fit more room to go wrong.
        folder.write("regions.csv", folder.read("events.csv").replace("kernel,", "region,"));
        folder.json("import nvidia-smi.csv --events regions.csv --out named");
        let region = &folder.json("analyze named --certificate card.toml")["named"]["kernels"][0];
        assert_near(&region["energy_j"], true_j, number(&region["u95_j"]).min(error * true_j));
    }
}

fn the_phases_of_a_step_are_recovered_with_no_certificate() {
    let of_case = |case| judged(&hard(case, "nvidia-smi.csv"))[0].clone();
    let figures = ["steps-100ms-mean", "steps-25ms-of-100"].map(of_case).concat();
    println!("{figures:.4?}");
    assert!(figures.iter().all(|it| it[0].abs() <= 0.02 && it[1] <= 0.06), "{figures:.4?}");
    assert_covered(&figures);
}
