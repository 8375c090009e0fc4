//! Kernels' names, which compilers mangle and every tool prints in its own way.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// A mangled name refers back to its own parts, so each few bytes of it can double its length.
const MAX_DEMANGLED_BYTES: usize = 1 << 16;

struct Demangled(String);

impl fmt::Write for Demangled {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        self.0.push_str(part);
        if self.0.len() > MAX_DEMANGLED_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// `_Z5scaleIfEvPT_` and `void scale<float>(float*)` both become `scale<float>`.
pub fn plain(name: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    let symbol = name.starts_with("_Z").then(|| Symbol::new(name).ok()).flatten();
    let mut demangled = Demangled(String::new());
    if symbol.is_some_and(|symbol| symbol.structured_demangle(&mut demangled, &options).is_ok()) {
        return demangled.0;
    }
    let name = name.trim();
    let name = name.strip_prefix("void ").unwrap_or(name);
    let mut depth = 0;
    let opens_last_list = |&(_, character): &(usize, char)| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth == 0
    };
    let list = name.char_indices().rev().find(opens_last_list).filter(|_| name.ends_with(')'));
    list.filter(|&(at, _)| at > 0).map_or(name, |(at, _)| &name[..at]).to_owned()
}

/// A plain name without its namespaces and template arguments.
pub fn bare(plain: &str) -> String {
    let mut depth = 0;
    let outside = |&character: &char| {
        depth += i32::from(character == '<') - i32::from(character == '>');
        depth == 0 && character != '>'
    };
    let path: String = plain.chars().filter(outside).collect();
    path.rsplit("::").next().unwrap_or_default().trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mangled_and_printed_names_agree() {
        assert_eq!(plain("_Z5scaleIfEvPT_"), "scale<float>");
        assert_eq!(plain("void scale<float>(float*)"), "scale<float>");
        assert_eq!(plain("(anonymous namespace)::k(void (*)(int))"), "(anonymous namespace)::k");
        // Short words are also valid manglings of types.
        assert_eq!(plain("f"), "f");
        assert_eq!(bare("at::native::fill<4, at::Half<int> >"), "fill");
    }

    #[test]
    fn a_name_that_doubles_again_and_again_stays_mangled() {
        let doubling = |times: usize| {
            let pairs = "0123456789ABCDEFGHIJKLMNOPQRSTUV".chars().skip(1).take(times);
            let pairs = String::from_iter(pairs.map(|it| format!("S0_IS{it}_S{it}_E")));
            format!("_Z1kI1PIiiE{pairs}Evv")
        };
        assert_eq!(plain(&doubling(1)), "k<P<int, int>, P<P<int, int>, P<int, int> > >");
        assert_eq!(plain(&doubling(30)), doubling(30));
    }
}
