//! A table as a CSV file, and as rows of a dataset.

use super::{CSV, Column, DATASET, Row, Table, Value, Views, with_unit};
use crate::formats::{Cell, to_csv};
use crate::publish::dataset::Rows;

impl<'a, T> Table<'a, T> {
    fn in_order(&self, view: Views, order: &str) -> Vec<&Column<'a, T>> {
        let mut columns = Vec::from_iter(self.columns.iter().filter(|it| it.views & view != 0));
        columns.sort_by_key(|column| {
            let name = column.group.unwrap_or(&column.key);
            order.split_whitespace().take_while(|listed| *listed != name).count()
        });
        columns
    }

    pub fn to_csv(&self) -> String {
        self.csv_of(0..self.rows.len())
    }

    /// Of the rows at these places.
    pub fn csv_of(&self, places: impl Iterator<Item = usize>) -> String {
        let columns = self.in_order(CSV, &self.csv_order);
        let cell = |column: &Column<'a, T>, row| match (column.value)(row) {
            Value::Number(number) | Value::Spelled(_, number @ Some(_)) => Cell::Number(number),
            Value::Count(count) => Cell::Number(count.map(|count| count as f64)),
            Value::Flag(flag) => Cell::Text(flag.to_string()),
            Value::Text(text) => Cell::Text(text.unwrap_or_default()),
            Value::Spelled(text, None) => Cell::Text(text),
        };
        to_csv(places.map(|place| {
            let row = &self.rows[place];
            columns.iter().map(|it| (with_unit(&it.stem, &it.unit), cell(it, row))).collect()
        }))
    }

    /// `begin` starts each row with its labels. A column of a group begins with its first number.
    pub(crate) fn add_to(&self, rows: &mut Rows, begin: impl Fn(&mut Rows, &Row<'a, T>)) {
        let columns = self.in_order(DATASET, &self.dataset_order);
        for row in &self.rows {
            begin(rows, row);
            for Column { key, unit, about, group, value, .. } in &columns {
                match value(row) {
                    Value::Number(None) | Value::Spelled(_, None) if group.is_some() => continue,
                    Value::Number(it) | Value::Spelled(_, it) => rows.number(key, unit, about, it),
                    Value::Count(count) => rows.count(key, about, count),
                    Value::Flag(flag) => rows.flag(key, about, flag),
                    Value::Text(text) => rows.text(key, about, text.as_deref()),
                };
            }
        }
    }
}
