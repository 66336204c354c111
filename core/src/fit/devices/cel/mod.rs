//! The part of the Common Expression Language that device selectors use. docs/devices.md lists it.
//!
//! No crate for CEL bounds its depth and its steps, and iterates maps in a fixed order. This does.

mod eval;
mod functions;
mod parser;
#[cfg(test)]
mod tests;
mod tokens;
mod value;

use crate::model::{SliceDevice, Text};
use eval::{Evaluation, Stop};
use parser::Expr;
use value::Value;

/// For one expression on one device.
const MOST_STEPS: usize = 20_000;

/// Expressions that must all be true.
#[derive(Default)]
pub struct Selectors(Vec<(Text, Expr)>);

/// Whether a device is selected, or why that cannot be said.
pub type Verdict = Result<bool, Text>;

impl Selectors {
    /// The error names the expression.
    pub fn compile(expressions: &[Text]) -> Result<Self, Text> {
        let compile = |text: &Text| match parser::parse(text.as_str()) {
            Ok(tree) => Ok((text.clone(), tree)),
            Err(cause) => Err(describe(text, &cause)),
        };
        expressions.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    /// The first that is not true decides. Their work is added to `steps`.
    pub fn select(&self, device: &SliceDevice, steps: &mut usize) -> Verdict {
        for (text, tree) in &self.0 {
            let mut evaluation = Evaluation::new(device, MOST_STEPS);
            let value = evaluation.of(tree);
            *steps += MOST_STEPS - evaluation.steps_left();
            return Err(match value {
                Ok(Value::Bool(true)) => continue,
                Ok(Value::Bool(false)) => return Ok(false),
                Ok(other) => describe(text, &format!("it gives {}, not a bool", other.type_name())),
                Err(Stop::Error(cause)) => describe(text, &cause),
                Err(Stop::OutOfSteps) => {
                    describe(text, &format!("it takes over {MOST_STEPS} steps"))
                }
            });
        }
        Ok(true)
    }
}

fn describe(expression: &Text, cause: &str) -> Text {
    let line = Vec::from_iter(expression.as_str().split_whitespace()).join(" ");
    Text::message(format_args!("the selector `{line}` cannot be evaluated: {cause}"))
}
