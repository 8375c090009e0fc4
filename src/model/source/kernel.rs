//! A kernel together with the functions that it calls.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::cycles::{Cycles, is_bulk};
use super::loops::post_order;
use super::ptx::{Function, Instruction, Module};
use super::trips::Trips;
use crate::signal::{Code, Diagnostic, Diagnostics, Error, Result, kernel_name, nearest};

const BLOCK_BARRIERS: u32 = 16;

pub struct Kernel<'m, 'a> {
    pub entry: &'m Function<'a>,
    module: &'m Module<'a>,
    by_name: HashMap<&'a str, usize>,
    /// Callees before their callers, so the entry is last.
    reached: Vec<usize>,
}

/// The index of the entry with this symbol, or else this name, with or without its namespace.
fn select(module: &Module, wanted: Option<&str>) -> Result<usize> {
    let entries = module.functions.iter().enumerate().filter(|(_, it)| it.is_entry);
    let all: Vec<_> = entries.map(|(at, it)| (at, it.name, kernel_name::plain(it.name))).collect();
    let names = all.iter().map(|entry| entry.2.as_str());
    let choice =
        || format!("give --kernel one of: {}", names.clone().collect::<Vec<_>>().join(", "));
    let wanted = match (wanted, &all[..]) {
        (_, []) => {
            return Err(Error::input(
                "the PTX holds no kernel",
                "define a __global__ function, and instantiate it if it is a template",
            ));
        }
        (None, [only]) => return Ok(only.0),
        (None, _) => {
            return Err(Error::input(format!("the PTX holds {} kernels", all.len()), choice()));
        }
        (Some(wanted), _) => wanted,
    };
    if let Some(exact) = all.iter().find(|entry| entry.1 == wanted) {
        return Ok(exact.0);
    }
    let tight = wanted.replace(' ', "");
    let mut found: Vec<_> = all.iter().filter(|it| it.2.replace(' ', "") == tight).collect();
    if found.is_empty() {
        found.extend(all.iter().filter(|entry| kernel_name::bare(&entry.2) == tight));
    }
    match found[..] {
        [only] => Ok(only.0),
        [] => {
            let like = nearest(wanted, names.clone()).unwrap_or_default();
            let cause = format!("the PTX has no kernel `{wanted}` (the nearest is `{like}`)");
            Err(Error::input(cause, choice()))
        }
        _ => {
            let symbols: Vec<_> = found.iter().map(|it| format!("{} ({})", it.1, it.2)).collect();
            Err(Error::input(
                format!("{} kernels are named `{wanted}`", found.len()),
                format!("give --kernel one of: {}", symbols.join(", ")),
            ))
        }
    }
}

impl<'m, 'a> Kernel<'m, 'a> {
    pub fn find(module: &'m Module<'a>, wanted: Option<&str>) -> Result<Self> {
        let root = select(module, wanted)?;
        let by_name: HashMap<_, _> = module.functions.iter().map(|it| it.name).zip(0..).collect();
        let callees = |function: &Function| {
            let names = function.instructions.iter().filter_map(Instruction::callee);
            names.filter_map(|name| by_name.get(name).copied()).collect()
        };
        let reached = post_order(&module.functions.iter().map(callees).collect::<Vec<_>>(), root);
        Ok(Self { entry: &module.functions[root], module, by_name, reached })
    }

    fn functions(&self) -> impl Iterator<Item = &'m Function<'a>> {
        self.reached.iter().map(|&index| &self.module.functions[index])
    }

    fn instructions(&self) -> impl Iterator<Item = &'m Instruction<'a>> {
        self.functions().flat_map(|function| &function.instructions)
    }

    /// The size of the shared variables that its code names, and whether one is dynamic.
    pub fn shared_bytes(&self) -> (u32, bool) {
        let named: HashSet<&str> =
            self.instructions().flat_map(|it| &it.operands).flatten().copied().collect();
        let declared = self.module.shared.iter().chain(self.functions().flat_map(|it| &it.shared));
        let (mut total, mut is_dynamic) = (0_u64, false);
        for variable in declared.filter(|variable| named.contains(variable.name)) {
            let start = total.checked_next_multiple_of(variable.alignment_bytes);
            total = start.unwrap_or(u64::MAX).saturating_add(variable.bytes.unwrap_or(0));
            is_dynamic |= variable.bytes.is_none();
        }
        (u32::try_from(total).unwrap_or(u32::MAX), is_dynamic)
    }

    /// The highest barrier's number plus one; a number in a register may be any.
    pub fn barriers(&self) -> u32 {
        let is_barrier = |it: &&Instruction| {
            matches!(it.opcode, "bar" | "barrier") && !it.has(".warp") && !it.has(".cluster")
        };
        let count = |it: &Instruction| match it.immediate(usize::from(it.has(".red"))) {
            Some(number @ 0..16) => number as u32 + 1,
            _ => BLOCK_BARRIERS,
        };
        self.instructions().filter(is_barrier).map(count).max().unwrap_or(0)
    }

    pub fn cycles(&self, trips: &mut Trips, diagnostics: &mut Diagnostics) -> Result<Cycles> {
        let functions = &self.module.functions;
        let mut executions = vec![Vec::new(); functions.len()];
        for &index in self.reached.iter().collect::<BTreeSet<_>>() {
            executions[index] = trips.executions(&functions[index])?;
        }
        let mut totals: Vec<Option<Cycles>> = vec![None; functions.len()];
        let (mut total, mut cautions) = (Cycles::default(), BTreeSet::new());
        for &index in &self.reached {
            total = Cycles::default();
            let code = functions[index].instructions.iter().zip(&executions[index]);
            for (it, &times) in code.filter(|(_, times)| **times > 0.0) {
                total.add(Cycles::of(it), times);
                if is_bulk(it) {
                    cautions.insert(format!("`{}` is counted once, whatever its size", it.opcode));
                }
                let Some(callee) = it.callee() else { continue };
                let name = || kernel_name::plain(callee);
                let uncertainty = match self.by_name.get(callee).map(|&callee| totals[callee]) {
                    Some(Some(cycles)) => {
                        total.add(cycles, times);
                        continue;
                    }
                    Some(None) => format!("`{}` is recursive, and one level is counted", name()),
                    None if callee.starts_with('%') => {
                        format!("what line {} calls through a pointer is not counted", it.line)
                    }
                    None => format!("`{}` has no body in the PTX, and is not counted", name()),
                };
                cautions.insert(uncertainty);
            }
            totals[index] = Some(total);
        }
        diagnostics
            .extend(cautions.into_iter().map(|it| Diagnostic::new(Code::FeaturesAssumed, it)));
        if !(total.compute + total.memory).is_finite() {
            return Err(Error::input(
                "the kernel's loops and calls multiply to more cycles than can be counted",
                "give smaller counts with --loops",
            ));
        }
        Ok(total)
    }
}
