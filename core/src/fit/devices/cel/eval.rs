//! Evaluates a tree for one device. Each part of the work costs steps, so that time and memory are both bounded.

use std::rc::Rc;

use super::functions;
use super::parser::{Expr, Macro};
use super::value::{Field, Value};
use crate::model::SliceDevice;

/// What it costs to compile a pattern that is not a literal.
const STEPS_FOR_A_PATTERN: usize = 2000;

pub enum Stop {
    /// `||`, `&&`, `all` and `exists` drop this if another operand decides.
    Error(String),
    OutOfSteps,
}

impl<T: Into<String>> From<T> for Stop {
    fn from(cause: T) -> Self {
        Self::Error(cause.into())
    }
}

type Outcome<T> = Result<T, Stop>;
/// A key and its value.
type Entry<'a> = (Value<'a>, Value<'a>);

pub struct Evaluation<'a> {
    device: &'a SliceDevice,
    variables: Vec<Rc<Result<Value<'a>, String>>>,
    steps_left: usize,
}

impl<'a> Evaluation<'a> {
    pub fn new(device: &'a SliceDevice, steps: usize) -> Self {
        Self { device, variables: Vec::new(), steps_left: steps }
    }

    pub fn steps_left(&self) -> usize {
        self.steps_left
    }

    pub fn of(&mut self, tree: &'a Expr) -> Outcome<Value<'a>> {
        self.spend(1)?;
        let value = match tree {
            Expr::Null => Value::Null,
            Expr::Bool(it) => Value::Bool(*it),
            Expr::Int(it) => Value::Int(*it),
            Expr::Double(it) => Value::Double(*it),
            Expr::String(it) => Value::String(it.into()),
            Expr::Device => Value::Device,
            Expr::List(items) => Value::List(self.of_each(items)?.into()),
            Expr::Map(parts) => {
                let mut parts = self.of_each(parts)?.into_iter();
                Value::Map(std::iter::from_fn(|| parts.next().zip(parts.next())).collect())
            }
            Expr::Variable(index) => {
                Result::clone(self.variables.get(*index).ok_or("no variable")?)?
            }
            Expr::Index(parts) => self.index(parts, false)?,
            Expr::OptionalIndex(parts) => self.index(parts, true)?,
            Expr::Logic(decides, all) => self.any(*decides, all, Self::of)?,
            Expr::Conditional(parts) => {
                let [condition, then, otherwise] = &**parts;
                let holds = truth(self.of(condition)?)?;
                self.of(if holds { then } else { otherwise })?
            }
            Expr::Call(name, arguments) => self.call(name, arguments)?,
            Expr::Matches(text, pattern) => {
                let text = self.of(text)?;
                self.matches(&text, pattern)?
            }
            Expr::Bind(parts) => {
                let [value, body] = &**parts;
                // An error counts only where the variable is used.
                let value = self.of(value).map(Ok).or_else(|stop| cause(stop).map(Err))?;
                self.with([value], body)?
            }
            Expr::Loop(kind, variables, parts) => self.comprehension(*kind, *variables, parts)?,
        };
        self.spend(value.weight()).map(|()| value)
    }

    fn of_each(&mut self, trees: &'a [Expr]) -> Outcome<Vec<Value<'a>>> {
        trees.iter().map(|tree| self.of(tree)).collect()
    }

    fn with(
        &mut self,
        variables: impl IntoIterator<Item = Result<Value<'a>, String>>,
        body: &'a Expr,
    ) -> Outcome<Value<'a>> {
        let outer = self.variables.len();
        self.variables.extend(variables.into_iter().map(Rc::new));
        let value = self.of(body);
        self.variables.truncate(outer);
        value
    }

    /// `decides` if any item gives that, whatever errors the others give.
    fn any<T>(
        &mut self,
        decides: bool,
        items: impl IntoIterator<Item = T>,
        mut evaluate: impl FnMut(&mut Self, T) -> Outcome<Value<'a>>,
    ) -> Outcome<Value<'a>> {
        let mut error = None;
        for item in items {
            match evaluate(self, item).and_then(truth) {
                Ok(value) if value == decides => return Ok(Value::Bool(decides)),
                Ok(_) => {}
                Err(stop) => error = error.or(Some(cause(stop)?)),
            }
        }
        error.map_or(Ok(Value::Bool(!decides)), |it| Err(it.into()))
    }

    fn comprehension(
        &mut self,
        kind: Macro,
        variables: usize,
        [range, body]: &'a [Expr; 2],
    ) -> Outcome<Value<'a>> {
        let turns: Vec<Vec<_>> = match self.of(range)? {
            Value::List(items) if variables == 1 => {
                items.iter().map(|it| vec![it.clone()]).collect()
            }
            Value::List(items) => {
                (0..).zip(&*items).map(|(at, it)| vec![Value::Int(at), it.clone()]).collect()
            }
            other => {
                let entries =
                    self.entries(&other)?.ok_or_else(|| no_overload("a loop", &[other]))?;
                let turn =
                    |(key, it): &(_, _)| [key, it].into_iter().take(variables).cloned().collect();
                entries.iter().map(turn).collect()
            }
        };
        self.spend(turns.iter().flatten().map(Value::weight).sum())?;
        let evaluate = |this: &mut Self, turn: Vec<_>| this.with(turn.into_iter().map(Ok), body);
        if let Macro::All | Macro::Exists = kind {
            return self.any(kind == Macro::Exists, turns, evaluate);
        }
        let mut results = Vec::new();
        for turn in turns {
            match (turn.first().cloned(), evaluate(self, turn)?) {
                (_, value) if kind == Macro::Map => results.push(value),
                (item, value) => results.extend(truth(value)?.then_some(item).flatten()),
            }
        }
        Ok(if kind == Macro::ExistsOne {
            Value::Bool(results.len() == 1)
        } else {
            Value::List(results.into())
        })
    }

    fn index(&mut self, [of, key]: &'a [Expr; 2], is_optional: bool) -> Outcome<Value<'a>> {
        let (of, key) = (self.of(of)?, self.of(key)?);
        let found = match &of {
            Value::Optional(None) => None,
            Value::Optional(Some(inner)) => self.get(inner, &key)?,
            other => self.get(other, &key)?,
        };
        match (found, key) {
            (found, _) if is_optional || matches!(of, Value::Optional(_)) => {
                Ok(Value::Optional(found.map(Rc::new)))
            }
            (Some(value), _) => Ok(value),
            (None, Value::String(key)) => Err(format!("no such key: {key}").into()),
            (None, _) => Err("no such key or index".into()),
        }
    }

    fn get(&mut self, of: &Value<'a>, key: &Value<'a>) -> Outcome<Option<Value<'a>>> {
        let kind = &self.device.kind;
        Ok(match (of, key) {
            (Value::Device, Value::String(field)) => match &**field {
                "driver" => Some(Value::String(kind.driver.as_str().into())),
                "attributes" => Some(Value::Domains(Field::Attributes)),
                "capacity" => Some(Value::Domains(Field::Capacity)),
                "allowMultipleAllocations" => Some(Value::Bool(kind.is_shareable)),
                _ => return Err(format!("Alicorn does not support `device.{field}`").into()),
            },
            // A domain that the device lacks is empty.
            (Value::Domains(field), Value::String(domain)) => {
                Some(Value::Domain(*field, domain.clone()))
            }
            (Value::Domain(field, domain), Value::String(name)) => {
                Value::look_up(self.device, *field, domain, name)
            }
            (Value::List(items), Value::Int(index)) => {
                usize::try_from(*index).ok().and_then(|index| items.get(index)).cloned()
            }
            (Value::Map(entries), _) => self.find(entries, key)?,
            _ => return Err(no_overload("an index", &[of.clone(), key.clone()])),
        })
    }

    fn find(
        &mut self,
        entries: &[(Value<'a>, Value<'a>)],
        key: &Value<'a>,
    ) -> Outcome<Option<Value<'a>>> {
        for (candidate, value) in entries {
            if self.equals(key, candidate)? {
                return Ok(Some(value.clone()));
            }
        }
        Ok(None)
    }

    fn entries(&mut self, of: &Value<'a>) -> Outcome<Option<Rc<[Entry<'a>]>>> {
        let entries = of.entries(self.device);
        self.spend(entries.as_ref().map_or(0, |it| 4 * it.len())).map(|()| entries)
    }

    fn call(&mut self, name: &str, arguments: &'a [Expr]) -> Outcome<Value<'a>> {
        if let ("orValue", [optional, fallback]) = (name, arguments) {
            return match self.of(optional)? {
                Value::Optional(Some(value)) => Ok(Value::clone(&value)),
                Value::Optional(None) => self.of(fallback),
                other => Err(no_overload(name, &[other])),
            };
        }
        let arguments = self.of_each(arguments)?;
        Ok(match (name, arguments.as_slice()) {
            ("==" | "!=", [one, other]) => Value::Bool(self.equals(one, other)? == (name == "==")),
            ("in", [item, Value::List(items)]) => {
                self.any(true, items.iter(), |this, it| this.equals(item, it).map(Value::Bool))?
            }
            ("in", [key, map]) if let Some(entries) = self.entries(map)? => {
                Value::Bool(self.find(&entries, key)?.is_some())
            }
            ("size", [map]) if let Some(entries) = self.entries(map)? => {
                Value::Int(entries.len() as i64)
            }
            ("matches", [text, Value::String(pattern)]) => {
                self.spend(STEPS_FOR_A_PATTERN)?;
                self.matches(text, &functions::regex(pattern)?)?
            }
            _ => {
                self.spend(functions::cost(name, &arguments))?;
                functions::call(name, &arguments).ok_or_else(|| no_overload(name, &arguments))??
            }
        })
    }

    fn matches(&mut self, text: &Value<'a>, pattern: &regex_lite::Regex) -> Outcome<Value<'a>> {
        let Value::String(text) = text else {
            return Err(no_overload("matches", std::slice::from_ref(text)));
        };
        self.spend((1 + text.len()) * (1 + pattern.as_str().len() / 16))?;
        Ok(Value::Bool(pattern.is_match(text)))
    }

    fn equals(&mut self, one: &Value<'a>, other: &Value<'a>) -> Outcome<bool> {
        use Value::*;
        self.spend(1 + one.weight().min(other.weight()))?;
        Ok(match (one, other) {
            (Null, Null) | (Device, Device) | (Optional(None), Optional(None)) => true,
            (Optional(Some(one)), Optional(Some(other))) => self.equals(one, other)?,
            (Quantity(one), Quantity(other)) => one == other,
            (Version(one), Version(other)) => one.cmp_precedence(other).is_eq(),
            (Quantity(_) | Version(_), it) if !matches!(it, Null) => {
                return Err(no_overload("==", &[one.clone(), other.clone()]));
            }
            (List(one), List(other)) if one.len() == other.len() => {
                let pairs = one.iter().zip(other.iter());
                truth(self.any(false, pairs, |this, (a, b)| this.equals(a, b).map(Bool))?)?
            }
            _ => match self.entries(one)?.zip(self.entries(other)?) {
                Some((one, other)) if one.len() == other.len() => {
                    truth(self.any(false, one.iter(), |this, (key, value)| {
                        let found = this.find(&other, key)?;
                        found.map_or(Ok(false), |it| this.equals(value, &it)).map(Bool)
                    })?)?
                }
                _ => functions::compare(one, other).flatten().is_some_and(|it| it.is_eq()),
            },
        })
    }

    fn spend(&mut self, steps: usize) -> Outcome<()> {
        let left = self.steps_left.checked_sub(steps);
        self.steps_left = left.unwrap_or(0);
        left.map(drop).ok_or(Stop::OutOfSteps)
    }
}

fn truth(value: Value<'_>) -> Outcome<bool> {
    if let Value::Bool(it) = value { Ok(it) } else { Err(no_overload("a condition", &[value])) }
}

/// Running out of steps ends the evaluation, whatever the other operands give.
fn cause(stop: Stop) -> Outcome<String> {
    if let Stop::Error(cause) = stop { Ok(cause) } else { Err(stop) }
}

fn no_overload(name: &str, arguments: &[Value<'_>]) -> Stop {
    let types = Vec::from_iter(arguments.iter().map(Value::type_name)).join(" and ");
    format!("no such overload: {name} for {types}").into()
}
