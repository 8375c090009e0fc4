//! The kernels in a PTX file and their parameters. The driver checks no argument, and a wrong one
//! would be measured as if it were right.

use crate::signal::{Error, Result, kernel_name};
use crate::target::{Argument, Number};

#[derive(Debug, PartialEq)]
struct Parameter {
    bytes: usize,
    /// `None` where PTX gives only bits.
    is_float: Option<bool>,
}

#[derive(Debug, PartialEq)]
pub struct Signature {
    /// As the driver knows it, perhaps mangled.
    pub symbol: String,
    parameters: Vec<Parameter>,
}

fn without_comments(ptx: &str) -> String {
    let lines: Vec<&str> =
        ptx.lines().map(|line| line.split("//").next().unwrap_or_default()).collect();
    let text = lines.join("\n");
    let mut parts = text.split("/*");
    let first = parts.next();
    first.into_iter().chain(parts.filter_map(|part| Some(part.split_once("*/")?.1))).collect()
}

/// Such as `.param .u64 .ptr .align 1 name` or `.param .align 4 .b8 name[12]`.
fn parameter(text: &str) -> Option<Parameter> {
    let (kind, bits) = text.split(['.', ' ', '\t', '\n']).find_map(|word| {
        let (kind, bits) = word.split_at_checked(1)?;
        Some((kind, bits.parse::<usize>().ok().filter(|_| "busf".contains(kind))?))
    })?;
    let count = match text.split_once('[') {
        Some((_, rest)) => rest.trim().trim_end_matches(']').trim().parse().ok()?,
        None => 1,
    };
    Some(Parameter {
        bytes: (bits / 8).checked_mul(count)?,
        is_float: (kind != "b").then_some(kind == "f"),
    })
}

fn signatures(ptx: &str) -> Vec<Signature> {
    let signature = |text: &str| {
        let head = text.split(['{', ';']).next()?;
        let (name, list) = head.split_once('(').unwrap_or((head, ")"));
        let list = list.split_once(')')?.0.split(',').filter(|text| !text.trim().is_empty());
        Some(Signature {
            symbol: name.split_whitespace().next()?.to_owned(),
            parameters: list.map(parameter).collect::<Option<_>>()?,
        })
    };
    without_comments(ptx).split(".entry").skip(1).filter_map(signature).collect()
}

impl Signature {
    /// By its symbol, or by its name in the source.
    pub fn find(ptx: &str, name: &str) -> Result<Self> {
        let mut all = signatures(ptx);
        let names: Vec<String> =
            all.iter().map(|signature| kernel_name::plain(&signature.symbol)).collect();
        let is_it = |&n: &usize| {
            all[n].symbol == name || names[n].replace(' ', "") == name.replace(' ', "")
        };
        match (0..all.len()).filter(is_it).collect::<Vec<_>>()[..] {
            [only] => Ok(all.swap_remove(only)),
            [] if all.is_empty() => {
                Err(Error::input("it holds no kernel", "give it the output of `nvcc -ptx`"))
            }
            [] => Err(Error::input(
                format!("it has no kernel `{name}`"),
                format!("set `kernel` to one of: {}", names.join(", ")),
            )),
            ref several => Err(Error::input(
                format!("several of its kernels are named `{name}`"),
                format!(
                    "set `kernel` to one of: {}",
                    several.iter().map(|&n| &*all[n].symbol).collect::<Vec<_>>().join(", ")
                ),
            )),
        }
    }

    pub fn check(&self, arguments: &[Argument]) -> Result<()> {
        if arguments.len() != self.parameters.len() {
            return Err(Error::input(
                format!(
                    "the kernel takes {} argument(s), and the plan gives {}",
                    self.parameters.len(),
                    arguments.len()
                ),
                "list them all in `arguments`, in the kernel's order",
            ));
        }
        for (position, (argument, Parameter { bytes, is_float })) in
            (1..).zip(arguments.iter().zip(&self.parameters))
        {
            let (number, given) = match argument {
                Argument::Scalar(number, _) | Argument::Loops(number) => {
                    (*number, number.to_string())
                }
                Argument::Buffer(_) => (Number::U64, "a buffer".to_owned()),
            };
            if number.bytes() != *bytes
                || is_float.is_some_and(|is_float| is_float != number.is_float())
            {
                let kind = is_float.map_or("a value", |is_float| {
                    if is_float { "a float" } else { "an integer or pointer" }
                });
                return Err(Error::input(
                    format!(
                        "argument {position} is {given}, and the kernel takes {kind} of {bytes} \
                         bytes there"
                    ),
                    "correct its `type`; a structure must be passed in a buffer",
                ));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_marker_has_the_parameters_that_it_is_given() {
        let marker = Signature::find(include_str!("kernels/timing.ptx"), "marker").unwrap();
        let sizes: Vec<usize> = marker.parameters.iter().map(|parameter| parameter.bytes).collect();
        assert_eq!(sizes, [132, 8, 8, 8, 4, 8, 8, 8]);
    }

    #[test]
    fn a_mangled_kernel_is_found_and_an_integer_for_a_float_is_refused() {
        let ptx = "// .entry no()\n/* .entry nor() */.entry bare {}\n.visible .entry \
                   _Z5scalefPf(\n.param .f32 f1,\n.param .u64 .ptr .align 1 p)\n{}";
        assert_eq!(signatures(ptx).len(), 2);
        let arguments = |number| [Argument::Loops(number), Argument::Loops(Number::U64)];
        let scale = Signature::find(ptx, "scale").unwrap();
        assert!(scale.check(&arguments(Number::F32)).is_ok());
        assert!(
            scale.check(&arguments(Number::I32)).unwrap_err().cause.contains("argument 1 is i32")
        );
    }
}
