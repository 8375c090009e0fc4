//! From a table or a capture to a model's rows.

use std::collections::HashMap;
use std::path::PathBuf;

use super::table::{self, ModelTable};
use crate::formats::{DecimalMark, Phases};
use crate::model::{Data, Input, Model, Role, Row, is_like};
use crate::signal::{Channel, Code, Column, Control, Diagnostics, Error, Result, nearest, units};

/// Numeric columns that describe a row, and are no counters unless they are asked for.
const NO_COUNTERS: [&str; 5] = ["time", "timestamp", "t_ns", "duration", "energy"];

/// How the workload of a row that names none begins.
pub(crate) const UNNAMED: &str = "line ";

/// A model table, and which of its columns and rows count.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ModelData {
    /// A table; or a capture, of which [`model_table`](crate::jobs::model_table()) makes one.
    pub source: PathBuf,
    /// For a capture, the length of a row's time; by default each kernel is a row.
    pub slice_s: Option<f64>,
    /// Other names for `workload`, `power`, `voltage`, `frequency`, `memory_frequency`,
    /// `temperature` and `sensor`, each after the usual one.
    pub columns: Vec<(String, String)>,
    /// Only these counters; by default every other numeric column. `*` stands for any text.
    pub counters: Vec<String>,
    /// Only these workloads; by default all. `*` stands for any text.
    pub workloads: Vec<String>,
    /// For numbers that could hold a decimal mark or a thousands separator.
    pub decimal: Option<DecimalMark>,
}

/// A table, with the names that its columns were given.
pub(crate) struct Opened<'a> {
    request: &'a ModelData,
    pub table: Phases,
}

impl ModelData {
    /// With the usual columns, and all rows.
    pub fn new(source: impl Into<PathBuf>) -> Self {
        Self { source: source.into(), ..Self::default() }
    }

    fn name_of<'a>(&'a self, usual: &'a str) -> &'a str {
        self.columns.iter().find(|it| it.0 == usual).map_or(usual, |it| &it.1)
    }

    /// `others` are further names by which its header may be known.
    pub(crate) fn open(
        &self,
        others: &[&str],
        diagnostics: &mut Diagnostics,
        control: &Control,
    ) -> Result<Opened<'_>> {
        let usual =
            || ["workload", "power", "sensor"].into_iter().chain(Role::STATES.map(|it| it.1));
        if let Some((unknown, _)) = self.columns.iter().find(|it| usual().all(|name| name != it.0))
        {
            return Err(Error::input(
                format!("no column has the part `{unknown}`"),
                format!("did you mean `{}`?", nearest(unknown, usual()).unwrap_or_default()),
            ));
        } else if self.source.is_dir() {
            let request = ModelTable { slice_s: self.slice_s, ..ModelTable::new([&self.source]) };
            return Ok(Opened {
                request: self,
                table: table::build(&request, diagnostics, control)?,
            });
        } else if self.slice_s.is_some() {
            return Err(Error::input("only a capture can be cut into slices", "leave --slice out"));
        }
        let names = Vec::from_iter(
            ["workload", "power"]
                .iter()
                .map(|it| self.name_of(it))
                .chain(others.iter().copied())
                .map(|it| units::split_heading(it).0),
        );
        let is_header = |headings: &[String]| {
            headings.iter().any(|it| {
                names.iter().any(|name| units::split_heading(it).0.eq_ignore_ascii_case(name))
            })
        };
        let no_header = Error::input(
            format!("no header names `{}`", names.join("` or `")),
            "begin the table with a line such as `workload,power [W],cycles [1/s]`, or name its \
             columns with --column",
        );
        Ok(Opened {
            request: self,
            table: Phases::read(
                &self.source,
                is_header,
                no_header,
                self.decimal,
                diagnostics,
                control,
            )?,
        })
    }
}

impl Opened<'_> {
    /// A column that the user named must be there.
    fn column(&self, usual: &str) -> Result<Option<usize>> {
        let name = self.request.name_of(usual);
        if name == usual { Ok(self.table.find(name).ok()) } else { self.table.find(name).map(Some) }
    }

    fn texts(&self, column: usize) -> Vec<String> {
        match &self.table.columns[column].1 {
            Column::Texts(texts) => texts.clone(),
            other => {
                other.scaled(&crate::signal::Scale::IDENTITY).iter().map(f64::to_string).collect()
            }
        }
    }

    fn numbers(&self, column: usize) -> Result<&[f64]> {
        match &self.table.columns[column] {
            (_, Column::Numbers(numbers)) => Ok(numbers),
            (Channel { name, .. }, _) => Err(Error::input(
                format!("the column `{name}` of {} holds text", self.table.file),
                "correct the cell that is no number, or empty it",
            )),
        }
    }

    fn state(&self, usual: &str, unit: &str) -> Result<Option<usize>> {
        let Some(column) = self.column(usual)? else { return Ok(None) };
        let Channel { name, unit: found, .. } = &self.table.columns[column].0;
        if found.as_deref() != Some(unit) {
            let usual_unit = if unit == "Hz" { "MHz" } else { unit };
            return Err(Error::input(
                format!("the column `{name}` of {} is not in a unit of {usual}", self.table.file),
                format!("write its header as in `{name} [{usual_unit}]`"),
            ));
        }
        Ok(Some(column))
    }

    fn counters(&self, taken: &[usize], diagnostics: &mut Diagnostics) -> Result<Vec<usize>> {
        let (columns, mut chosen) = (&self.table.columns, Vec::new());
        let free = || (0..columns.len()).filter(|it| !taken.contains(it));
        for pattern in &self.request.counters {
            let alike = Vec::from_iter(
                free().filter(|&it| pattern.contains('*') && is_like(&columns[it].0.name, pattern)),
            );
            let named = if alike.is_empty() { vec![self.table.find(pattern)?] } else { alike };
            chosen.extend(Vec::from_iter(
                named.into_iter().filter(|it| !chosen.contains(it) && !taken.contains(it)),
            ));
        }
        for column in free().filter(|_| self.request.counters.is_empty()) {
            let (channel, name) = (&columns[column].0, columns[column].0.name.to_lowercase());
            match &columns[column].1 {
                // Another power would pass for a counter, and make any model look good.
                _ if channel.is_in("W") && name != "power_u95" => diagnostics.add(Code::ColumnLeftOut, format!(
                    "`{}` is a power, and is no counter unless --counters names it",
                    channel.name
                )),
                _ if channel.is_in("J") || channel.is_in("A") => diagnostics.add(Code::ColumnLeftOut, format!(
                    "`{}` measures the power too, and is no counter unless --counters names it",
                    channel.name
                )),
                _ if name.strip_prefix("column").is_some_and(|it| it.parse::<u32>().is_ok()) => {
                    diagnostics.add(Code::ColumnLeftOut, format!(
                        "`{name}` has no header of its own, and is no counter unless --counters \
                         names it"
                    ))
                }
                Column::Numbers(_)
                    if !channel.is_in("W") && !NO_COUNTERS.contains(&name.as_str()) =>
                {
                    chosen.push(column)
                }
                Column::Texts(texts)
                    if 2 * texts
                        .iter()
                        .filter(|it| it.replace(',', ".").parse::<f64>().is_ok())
                        .count()
                        > texts.len() =>
                {
                    diagnostics.add(Code::ColumnLeftOut, format!(
                        "`{}` has a cell that is no number, and is left out",
                        channel.name
                    ));
                }
                _ => {}
            }
        }
        Ok(chosen)
    }

    /// `columns` has the table's column of each input, if it is there. `per` is the text by which a
    /// model has parts.
    fn rows(
        &self,
        inputs: Vec<Input>,
        columns: &[Option<usize>],
        per: Option<&str>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Data> {
        let (lines, numbers) = (&self.table.lines, |column: Option<usize>| {
            column.map(|it| self.numbers(it)).transpose()
        });
        let names = self
            .column("workload")?
            .map_or_else(|| vec![String::new(); lines.len()], |it| self.texts(it));
        let name_of = |(name, line): (String, &u64)| {
            if name.trim().is_empty() { format!("{UNNAMED}{line}") } else { name }
        };
        let names = Vec::from_iter(names.into_iter().zip(lines).map(name_of));
        let parts = per
            .map(|it| self.table.find(self.request.name_of(it)))
            .transpose()?
            .map(|it| self.texts(it));
        let inputs_values = columns.iter().map(|&it| numbers(it)).collect::<Result<Vec<_>>>()?;
        let optional = |name: &str, unit: &str| {
            self.table.find(name).ok().filter(|&it| self.table.columns[it].0.is_in(unit))
        };
        let (power_w, u95_w, sensor_w) = (
            numbers(self.state("power", "W")?)?,
            numbers(optional("power_u95", "W"))?,
            numbers(self.state("sensor", "W")?)?,
        );
        let (time_s, duration_s) =
            (numbers(optional("time", "s"))?, numbers(optional("duration", "s"))?);
        let first_text = |name: &str| self.table.find(name).ok().map(|it| self.texts(it));
        let simulated = first_text("simulated")
            .is_some_and(|texts| texts.iter().any(|it| it.eq_ignore_ascii_case("true")));
        let covers = first_text("covers").and_then(|texts| texts.into_iter().next());
        let (mut data, mut numbering) = (
            Data { name: self.table.file.clone(), simulated, covers, inputs, ..Data::default() },
            HashMap::new(),
        );
        for (row, name) in names.iter().enumerate() {
            let workload = *numbering.entry(name).or_insert(data.workloads.len());
            data.workloads.extend((workload == data.workloads.len()).then(|| name.clone()));
            let at = |values: Option<&[f64]>| values.map_or(f64::NAN, |it| it[row]);
            data.rows.push(Row {
                line: lines[row],
                workload,
                part: parts.as_ref().map(|it| it[row].clone()).unwrap_or_default(),
                values: inputs_values.iter().map(|&it| at(it)).collect(),
                power_w: at(power_w),
                u95_w: at(u95_w),
                sensor_w: at(sensor_w),
                time_s: at(time_s),
                duration_s: at(duration_s),
            });
        }
        let is_wanted = matching(&data.workloads, &self.request.workloads)?;
        data.keep_rows(|row| self.request.workloads.is_empty() || is_wanted[row.workload]);
        if simulated {
            diagnostics.add(
                Code::Simulated,
                "simulated data: these figures are not measurements of hardware",
            );
        }
        Ok(data)
    }

    pub fn require_power(&self) -> Result<()> {
        let missing = || {
            Error::input(
                format!("{} has no column `power [W]`", self.table.file),
                "name its power with --column power=NAME",
            )
        };
        self.column("power")?.map(drop).ok_or_else(missing)
    }

    /// With every input that it has.
    pub fn data(&self, per: Option<&str>, diagnostics: &mut Diagnostics) -> Result<Data> {
        self.require_power()?;
        let mut roles = Vec::new();
        for (role, usual, unit) in Role::STATES {
            roles.extend(self.state(usual, unit)?.map(|it| (it, role)));
        }
        let mut taken = Vec::from_iter(roles.iter().map(|it| it.0));
        taken.extend(
            [
                self.column("workload")?,
                self.column("power")?,
                self.column("sensor")?,
                per.and_then(|it| self.table.find(it).ok()),
            ]
            .into_iter()
            .flatten(),
        );
        roles.splice(
            0..0,
            self.counters(&taken, diagnostics)?.into_iter().map(|it| (it, Role::Counter)),
        );
        let names = self.column("workload")?.map(|it| self.texts(it)).unwrap_or_default();
        if let Some(row) = names.iter().position(|it| it.trim().is_empty()) {
            return Err(Error::input(
                format!("{}:{}: the workload has no name", self.table.file, self.table.lines[row]),
                "name it in every row, so that whole workloads can be held out",
            ));
        } else if names.is_empty() {
            diagnostics.add(
                Code::NotValidated,
                "there is no column `workload`, so each row counts as one; rows of one program \
                 then make the held-out error too small",
            );
        }
        let input = |&(column, role): &(usize, Role)| {
            let Channel { name, unit, .. } = self.table.columns[column].0.clone();
            Input { name, unit, role, range: [0.0; 2] }
        };
        self.rows(
            roles.iter().map(input).collect(),
            &Vec::from_iter(roles.iter().map(|it| Some(it.0))),
            per,
            diagnostics,
        )
    }

    /// With a model's inputs, in its order.
    pub fn data_for(&self, model: &Model, diagnostics: &mut Diagnostics) -> Result<Data> {
        let column = |(input, is_used): (&Input, bool)| {
            let by_role = Role::STATES
                .iter()
                .find(|it| it.0 == input.role)
                .map(|it| self.column(it.1))
                .transpose()?
                .flatten();
            let found = by_role.map_or_else(|| self.table.find(&input.name), Ok);
            if !is_used {
                let is_alike = |&it: &usize| {
                    let (channel, column) = &self.table.columns[it];
                    channel.unit == input.unit && matches!(column, Column::Numbers(_))
                };
                return Ok(found.ok().filter(|it| input.is_condition() && is_alike(it)));
            }
            let found = found?;
            let (unit, shown) = (&self.table.columns[found].0.unit, |unit: &Option<String>| {
                unit.clone().unwrap_or_else(|| "no unit".to_owned())
            });
            if *unit != input.unit {
                let cause = format!(
                    "`{}` has {} in {}, and the model was fitted on {}",
                    input.name,
                    shown(unit),
                    self.table.file,
                    shown(&input.unit)
                );
                return Err(Error::input(cause, "give the column the same unit"));
            }
            Ok(Some(found))
        };
        let columns =
            model.inputs.iter().zip(model.used()).map(column).collect::<Result<Vec<_>>>()?;
        self.rows(model.inputs.clone(), &columns, model.per.as_deref(), diagnostics)
    }

    /// With one input: a column of powers.
    pub fn data_of(&self, name: &str, diagnostics: &mut Diagnostics) -> Result<Data> {
        let input = Input {
            name: self.table.watts(name)?.0.to_owned(),
            unit: Some("W".to_owned()),
            role: Role::Counter,
            range: [0.0; 2],
        };
        self.rows(vec![input], &[Some(self.table.find(name)?)], None, diagnostics)
    }
}

/// For each name, whether any pattern fits it. Each pattern must fit one.
pub(crate) fn matching(names: &[String], patterns: &[String]) -> Result<Vec<bool>> {
    if let Some(pattern) =
        patterns.iter().find(|pattern| !names.iter().any(|name| is_like(name, pattern)))
    {
        let hint = nearest(pattern, names.iter().map(String::as_str)).unwrap_or_default();
        return Err(Error::input(
            format!("there is no workload `{pattern}`"),
            format!("did you mean `{hint}`?"),
        ));
    }
    Ok(names.iter().map(|name| patterns.iter().any(|pattern| is_like(name, pattern))).collect())
}

/// What a table offers, for a form.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct TableOutline {
    pub simulated: bool,
    pub rows: usize,
    /// Without one it can only be predicted, and nothing but its rows is given.
    pub has_power: bool,
    pub workloads: usize,
    pub counters: Vec<String>,
    pub states: Vec<String>,
}

#[allow(missing_docs)]
pub fn table_outline(request: &ModelData, control: &Control) -> Result<TableOutline> {
    let opened = request.open(&[], &mut Diagnostics::default(), control)?;
    if opened.column("power")?.is_none() {
        return Ok(TableOutline { rows: opened.table.lines.len(), ..TableOutline::default() });
    }
    let data = opened.data(None, &mut Diagnostics::default())?;
    let names = |are_counters: bool| {
        data.inputs
            .iter()
            .filter(|it| (it.role == Role::Counter) == are_counters)
            .map(|it| it.name.clone())
            .collect()
    };
    Ok(TableOutline {
        simulated: data.simulated,
        rows: data.rows.len(),
        has_power: true,
        workloads: data.workloads.len(),
        counters: names(true),
        states: names(false),
    })
}
