//! Reads the conditions that a function's comment gives under each of its results.

use super::header::pattern;
use crate::{Comparison, Function, Operand, Refusal, Relation, Schema, Type};

/// A condition that looks behind a pointer, or is in prose, is left out.
pub fn refusals(schema: &Schema, function: &Function, comment: &str) -> Vec<Refusal> {
    let (mut all, mut result) = (Vec::new(), None);
    for found in pattern!(r"(?m)^\s*(?:- ::(UR_RESULT_\w+)|\+ `([^`]*)`\s*$)").captures_iter(comment) {
        let Some(condition) = found.get(2) else {
            result = schema.value(&found[1]);
            continue;
        };
        let condition = condition.as_str().split_whitespace().collect::<Vec<_>>().join(" ");
        for alternative in condition.split(" || ").filter(|_| !condition.contains('(')) {
            let parts = alternative.split(" && ").map(|part| comparison(schema, function, part));
            all.extend(result.zip(parts.collect()).map(|(result, parts)| Refusal(result, parts)));
        }
    }
    all
}

fn comparison(schema: &Schema, function: &Function, text: &str) -> Option<Comparison> {
    let (left, relation, right) = match text.split(' ').collect::<Vec<_>>()[..] {
        [left, "==", right] => (left, Relation::Equals, right),
        [left, "!=", right] => (left, Relation::Differs, right),
        [left, "<", right] | [right, ">", left] => (left, Relation::Below, right),
        [left, "&", right] => (left, Relation::SharesBits, right),
        [left, "%", right, "!=", "0"] => (left, Relation::IsNoMultiple, right),
        _ => return None,
    };
    Some(Comparison(operand(schema, function, left)?, relation, operand(schema, function, right)?))
}

fn operand(schema: &Schema, function: &Function, text: &str) -> Option<Operand> {
    if let Some(constant) = text.strip_prefix("::") {
        let Some(flags) = constant.strip_suffix("S_MASK") else {
            return Some(Operand::Number(schema.value(constant)?.into()));
        };
        // The mask holds the bits that no flag has.
        let flags = &schema.enumeration(&format!("{}_t", flags.to_lowercase()))?.values;
        return Some(Operand::Number(flags.iter().fold(u32::MAX, |mask, flag| mask & !flag.value).into()));
    }
    if let Ok(number) = text.replace("NULL", "0").parse() {
        return Some(Operand::Number(number));
    }
    let (name, field) = text.split_once('.').unwrap_or((text, ""));
    let param = function.param(name)?;
    let within = match &param.ty {
        Type::Struct(item) => schema.structs[item.index].fields.iter().position(|member| member.name == field)?,
        _ => 0,
    };
    Some(Operand::Head { word: param.offset + within })
}
