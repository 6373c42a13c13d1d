//! Takes demangled names apart. Any text gives an answer.

const BUILT_IN: &[&str] = &[
    "void", "bool", "char", "short", "int", "long", "float", "double", "unsigned", "true", "false", "half", "_Float16",
];

/// How many bytes of this text are the word `operator` and its sign, in which no bracket counts.
fn operator_len(text: &str) -> usize {
    const SIGNS: [&str; 13] = ["()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">"];
    let Some(rest) = text.strip_prefix("operator") else { return 0 };
    let sign = SIGNS.iter().find(|sign| rest.starts_with(**sign)).map(|sign| sign.len());
    sign.or(rest.starts_with(' ').then_some(1)).map_or(0, |len| "operator".len() + len)
}

/// Each byte that is outside all brackets, or opens or closes an outermost one, with its position.
fn outermost(text: &str) -> impl Iterator<Item = (usize, u8)> {
    // Between round brackets, `<` and `>` may be those of an expression.
    let (mut round, mut other, mut skip_to) = (0_usize, 0_usize, 0);
    text.bytes().enumerate().filter(move |&(at, byte)| {
        let was_outside = round + other == 0;
        match byte {
            _ if at < skip_to => return false,
            b'o' if !text[..at].ends_with(is_in_word) => skip_to = at + operator_len(&text[at..]),
            // The demangler puts round brackets about the operands of `<` and `<<`, and none about the whole.
            b'<' if at > skip_to && text[..at].trim_end_matches('<').ends_with(')') => {}
            b'(' => round += 1,
            b')' => round = round.saturating_sub(1),
            b'<' | b'{' | b'[' if round == 0 => other += 1,
            b'>' | b'}' | b']' if round == 0 => other = other.saturating_sub(1),
            _ => {}
        }
        was_outside || round + other == 0
    })
}

pub(super) fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// Splits at each `separator` that is outside all brackets.
fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for (at, _) in outermost(text) {
        if at >= start && text.as_bytes()[at..].starts_with(separator.as_bytes()) {
            pieces.push(&text[start..at]);
            start = at + separator.len();
        }
    }
    pieces.push(&text[start..]);
    pieces
}

/// The return type, which only a function template's name has, and the rest.
pub(super) fn split_return_type(full: &str) -> (&str, &str) {
    let mut start = 0;
    for (at, byte) in outermost(full) {
        match byte {
            b' ' if !full[at..].starts_with(" const::") => start = at + 1,
            b'(' if at > start && !full[..at].ends_with(':') && !full[..at].ends_with("decltype") => {
                return (full[..start].trim_end(), &full[start..]);
            }
            _ => {}
        }
    }
    ("", full)
}

/// The steps of a qualified name, such as `ns`, `f<int>(float)` and `{lambda()#1}`. There is at least one.
pub(super) fn steps(full: &str) -> Vec<&str> {
    split(split_return_type(full).1, "::")
}

/// One step without its qualifiers, template arguments and parameters.
pub(super) fn bare(step: &str) -> &str {
    let sign = operator_len(step);
    let name = &step[..step[sign..].find(['<', '(', '[']).map_or(step.len(), |at| sign + at)];
    match sign {
        0 => name.split([' ', '*', '&']).rfind(|word| !["", "const", "volatile"].contains(word)).unwrap_or(""),
        _ if name[..sign].ends_with(' ') => name,
        // The demangler can leave out the parameters between the sign and `const`.
        _ => &name[..sign],
    }
}

/// What is between the first outermost bracket of this kind and its partner.
fn listed(step: &str, bracket: u8) -> Vec<&str> {
    let mut edges = outermost(step).skip_while(|&(_, byte)| byte != bracket).map(|(at, _)| at);
    let inside = edges.next().zip(edges.next()).map(|(open, close)| &step[open + 1..close]);
    inside.iter().flat_map(|list| split(list, ", ")).map(str::trim).filter(|item| !item.is_empty()).collect()
}

/// The template arguments of one step.
pub(super) fn arguments(step: &str) -> Vec<&str> {
    listed(step, b'<')
}

/// Those of a function or a lambda.
pub(super) fn parameters(step: &str) -> Vec<&str> {
    listed(step.strip_prefix('{').unwrap_or(step), b'(')
}

/// Whether this step is a lambda, as a symbol, clang or GCC names one.
pub(super) fn is_lambda(step: &str) -> bool {
    ["{lambda", "$_", "(lambda at ", "<lambda("].iter().any(|start| step.starts_with(start))
}

/// Such as `#2`.
pub(super) fn lambda_number(step: &str) -> Option<&str> {
    step[step.rfind('#').filter(|_| step.starts_with("{lambda"))?..].split('}').next()
}

/// Whether a template argument is a class, and no number or built-in type.
pub(super) fn is_class(argument: &str) -> bool {
    let is_value = argument.starts_with(|letter: char| letter.is_ascii_digit() || "-&(".contains(letter))
        && !argument.starts_with("(anonymous");
    !is_value
        && !argument.starts_with("decltype")
        && steps(argument).last().is_some_and(|step| !BUILT_IN.contains(&bare(step)))
}

/// The innermost step that is no lambda, and the outermost lambda in it.
pub(super) fn owner<'a>(steps: &[&'a str]) -> (&'a str, Option<&'a str>) {
    let is_named = |step: &&str| !is_lambda(step) && !step.starts_with('{') && !step.starts_with("operator()");
    let at = steps.iter().rposition(is_named).unwrap_or(0);
    (steps[at], steps[at..].iter().copied().find(|step| is_lambda(step)))
}

#[test]
fn brackets_in_operators_and_expressions_do_not_count() {
    let bare_steps = |full| steps(full).into_iter().map(bare).collect::<Vec<_>>();
    assert_eq!(bare_steps("a::operator<(a::T const&) const::b"), ["a", "operator<", "b"]);
    assert_eq!(bare_steps("std::enable_if<((1)>(2)), int>::type a::f<(3)<(4)>(int)"), ["a", "f"]);
    assert_eq!(bare_steps("void (anonymous namespace)::f<int>(int)"), ["", "f"]);
    assert_eq!(bare_steps("decltype(auto) é::operator new(unsigned long)"), ["é", "operator new"]);
    assert_eq!(arguments("operator()<a<b, c>, (d, e)>(f<g>)"), ["a<b, c>", "(d, e)"]);
    assert!(arguments("f(g<h>)").is_empty() && arguments("f<").is_empty());
}
