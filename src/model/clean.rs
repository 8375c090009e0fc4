//! Takes out of a table what a fit cannot use, and names it.

use super::data::{correlation, counters};
use super::least_squares::Design;
use super::term::Term;
use super::{Data, Input, Role, Row};
use crate::signal::{Code, Diagnostics, Error, Result};

const MIN_ROWS: usize = 4;
const MAX_COUNTERS: usize = 300;

/// No counter follows the power this closely in a real table.
const MAX_CORRELATION: f64 = 0.9995;

/// A value this many times every other of its column is a fault, such as a wrapped counter.
const WILD_FACTOR: f64 = 1e4;

fn warn_of_suspects(data: &Data, diagnostics: &mut Diagnostics) {
    for number in counters(&data.inputs) {
        let (name, mut rows) = (&data.inputs[number].name, data.all());
        if correlation(rows.iter().map(|it| (it.values[number], it.power_w))) > MAX_CORRELATION {
            diagnostics.add(
                Code::SuspectCounter,
                format!(
                    "`{name}` follows the power almost exactly; if it is a copy of it, leave it out"
                ),
            );
        }
        rows.retain(|it| it.values[number].abs() > 0.0);
        rows.sort_by(|a, b| b.values[number].abs().total_cmp(&a.values[number].abs()));
        if let [most, next, ..] = rows[..]
            && (most.values[number] / next.values[number]).abs() > WILD_FACTOR
        {
            diagnostics.add(Code::SuspectCounter, format!(
                "`{name}` on line {} is over {WILD_FACTOR} times any other row's, and bends the \
                 fit; empty the cell if it is wrong",
                most.line
            ));
        }
    }
}

fn drop_inputs(
    data: &mut Data,
    diagnostics: &mut Diagnostics,
    why: impl Fn(usize, &Input, &[Row]) -> Option<String>,
) {
    let reasons = Vec::from_iter(
        data.inputs.iter().enumerate().map(|(number, input)| why(number, input, &data.rows)),
    );
    for (input, reason) in data.inputs.iter().zip(&reasons) {
        reason.iter().for_each(|reason| {
            diagnostics
                .add(Code::ColumnLeftOut, format!("`{}` {reason}, and is left out", input.name))
        });
    }
    data.keep_inputs(|number, _| reasons[number].is_none());
}

fn drop_rows(
    data: &mut Data,
    diagnostics: &mut Diagnostics,
    what: &str,
    is_bad: impl Fn(&Row) -> bool,
) {
    let lines = Vec::from_iter(data.rows.iter().filter(|row| is_bad(row)).map(|row| row.line));
    if let Some(first) = lines.first() {
        diagnostics.add(
            Code::RowsLeftOut,
            format!(
                "{} row(s) have {what}, and are left out; the first is on line {first}",
                lines.len()
            ),
        );
    }
    data.keep_rows(|row| !is_bad(row));
}

/// With `is_whole`, every row that is left has every input, and no counter follows from the others.
/// `needed` inputs stay even if they are constant.
pub fn prepare(
    data: &mut Data,
    is_whole: bool,
    needed: impl Fn(&Input) -> bool,
    diagnostics: &mut Diagnostics,
) -> Result<()> {
    if data.inputs.len() > MAX_COUNTERS {
        return Err(Error::input(
            format!("{} has more than {MAX_COUNTERS} counters", data.name),
            "choose some with --counters",
        ));
    }
    drop_rows(data, diagnostics, "no power above zero", |row| {
        row.power_w.is_nan() || row.power_w <= 0.0
    });
    if data.rows.len() > MIN_ROWS {
        // Told by its value, since a workload may well be called `sum`.
        let all_w: f64 = data.rows.iter().map(|row| row.power_w).sum();
        drop_rows(data, diagnostics, "the total of the others' power", |row| {
            (2.0 * row.power_w / all_w - 1.0).abs() < 1e-4
        });
    }
    if is_whole {
        drop_inputs(data, diagnostics, |number, input, rows| {
            let missing = rows.iter().filter(|row| row.values[number].is_nan()).count();
            (2 * missing > rows.len() && !needed(input))
                .then(|| format!("is missing in {missing} of {} rows", rows.len()))
        });
        for (number, input) in data.inputs.clone().iter().enumerate() {
            drop_rows(data, diagnostics, &format!("no `{}`", input.name), |row| {
                row.values[number].is_nan()
            });
        }
    }
    if data.rows.len() < MIN_ROWS {
        let mut said = diagnostics.warnings();
        said.insert(0, format!("{} has only {} usable rows", data.name, data.rows.len()));
        return Err(Error::input(
            said.join("; "),
            "measure more workloads; where counters were read in different runs, merge them with \
             `model table`, or choose some with --counters",
        ));
    }
    drop_inputs(data, diagnostics, |_, input, _| match input.range {
        _ if needed(input) => None,
        [0.0, 0.0] => Some("is all zero".to_owned()),
        [low, high] => (low >= high).then(|| "is constant".to_owned()),
    });
    let numbers = counters(&data.inputs);
    if is_whole && data.rows.len() > numbers.len() + 1 {
        let design = Design::new(
            numbers.iter().map(|&it| Term::of(&data.inputs, &[(it, 1.0)])).collect(),
            &data.all(),
            None,
        );
        let solution =
            design.solve(&design.gram(&vec![1.0; data.rows.len()]), 0.0, 0..numbers.len());
        let names = Vec::from_iter(numbers.iter().map(|&it| format!("`{}`", data.inputs[it].name)));
        drop_inputs(data, diagnostics, |number, input, _| {
            let term = numbers
                .iter()
                .position(|&it| it == number)
                .filter(|&it| !solution.has(it) && !needed(input))?;
            Some(format!(
                "is collinear with {}",
                Vec::from_iter(design.explaining(&solution, term).map(|it| names[it].as_str()))
                    .join(" and ")
            ))
        });
    }
    if data.inputs.iter().all(|it| it.role != Role::Counter) {
        let mut said = diagnostics.warnings();
        said.insert(0, format!("{} has no counter that varies", data.name));
        return Err(Error::input(
            said.join("; "),
            "add numeric columns, or record with `counters` in the plan",
        ));
    }
    warn_of_suspects(data, diagnostics);
    Ok(())
}
