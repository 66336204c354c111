//! From tokens to a tree of bounded depth. Whatever could not be evaluated is refused here.

use std::iter::Peekable;
use std::vec::IntoIter;

use regex_lite::Regex;

use super::functions::{self, FUNCTIONS, METHODS};
use super::tokens::{Token, tokens};

/// As the API server has it.
const LONGEST: usize = 10 << 10;
const DEEPEST: usize = 64;
/// Each level binds more tightly than the one before. `in` goes with the comparisons.
const OPERATORS: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">", "in"], &["+", "-"], &["*", "/", "%"]];

pub enum Expr {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    String(String),
    List(Vec<Self>),
    /// Keys and values in turn.
    Map(Vec<Self>),
    Device,
    /// Counted from the outermost.
    Variable(usize),
    /// `a[b]` and `a.b`.
    Index(Box<[Self; 2]>),
    /// `a[?b]` and `a.?b`.
    OptionalIndex(Box<[Self; 2]>),
    /// `||` with `true`, and `&&` with `false`: the value that decides.
    Logic(bool, Vec<Self>),
    Conditional(Box<[Self; 3]>),
    /// A function, an operator, or a method with its receiver first.
    Call(&'static str, Vec<Self>),
    /// `matches`, with a pattern that is a literal.
    Matches(Box<Self>, Regex),
    /// The value of a new variable, and the expression that has it.
    Bind(Box<[Self; 2]>),
    /// With how many variables it has. Its range comes before its body.
    Loop(Macro, usize, Box<[Self; 2]>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Macro {
    All,
    Exists,
    ExistsOne,
    Filter,
    Map,
}

struct Parser<'a> {
    tokens: Peekable<IntoIter<Token<'a>>>,
    variables: Vec<&'a str>,
    nesting: usize,
}

type Parsed<T = Expr> = Result<T, String>;

pub fn parse(text: &str) -> Parsed {
    if text.len() > LONGEST {
        return Err(format!("it is longer than {LONGEST} bytes"));
    }
    let tokens = tokens(text)?.into_iter().peekable();
    let mut parser = Parser { tokens, variables: Vec::new(), nesting: 0 };
    let tree = parser.expression()?;
    parser.tokens.next().map_or(Ok(tree), |token| Err(out_of_place(Some(token))))
}

impl Expr {
    fn depth(&self) -> usize {
        let parts: &[Self] = match self {
            Self::List(all) | Self::Map(all) | Self::Logic(_, all) | Self::Call(_, all) => all,
            Self::Index(both) | Self::OptionalIndex(both) => &**both,
            Self::Bind(both) | Self::Loop(.., both) => &**both,
            Self::Conditional(all) => &**all,
            Self::Matches(text, _) => std::slice::from_ref(text),
            _ => &[],
        };
        1 + parts.iter().map(Self::depth).max().unwrap_or(0)
    }

    /// A chain such as `1 + 1 + 1` makes the tree deeper without any nesting in the text.
    fn checked(self) -> Parsed {
        if self.depth() > DEEPEST { Err(too_deep()) } else { Ok(self) }
    }
}

impl<'a> Parser<'a> {
    fn expression(&mut self) -> Parsed {
        self.nested(|this| {
            let condition = this.binary(0)?;
            if !this.takes("?") {
                return Ok(condition);
            }
            let then = this.expression()?;
            this.expect(":")?;
            Ok(Expr::Conditional([condition, then, this.expression()?].into()))
        })
    }

    /// With the operators from this level on.
    fn binary(&mut self, least: usize) -> Parsed {
        let mut left = self.unary()?;
        while let Some((level, operator)) = self.operator(least) {
            let (right, decides) = (self.binary(level + 1)?, operator == "||");
            left = match left {
                // A list of a hundred alternatives is not deep.
                Expr::Logic(same, mut all) if level <= 1 && same == decides => {
                    all.push(right);
                    Expr::Logic(same, all)
                }
                left if level <= 1 => Expr::Logic(decides, vec![left, right]).checked()?,
                left => Expr::Call(operator, vec![left, right]).checked()?,
            };
        }
        Ok(left)
    }

    fn operator(&mut self, least: usize) -> Option<(usize, &'static str)> {
        let (Token::Sign(next) | Token::Name(next)) = *self.tokens.peek()? else { return None };
        let mut levels = OPERATORS.iter().enumerate().skip(least);
        let found =
            levels.find_map(|(level, all)| Some((level, *all.iter().find(|it| **it == next)?)));
        found.inspect(|_| drop(self.tokens.next()))
    }

    fn unary(&mut self) -> Parsed {
        let Some(operator) = ["!", "-"].into_iter().find(|it| self.takes(it)) else {
            return self.member();
        };
        if operator == "-" && self.tokens.next_if_eq(&Token::Int(i64::MIN.unsigned_abs())).is_some()
        {
            return Ok(Expr::Int(i64::MIN));
        }
        self.nested(|this| Ok(Expr::Call(operator, vec![this.unary()?])))
    }

    fn member(&mut self) -> Parsed {
        let mut left = self.primary()?;
        while let Some(opening) = [".", "["].into_iter().find(|it| self.takes(it)) {
            let index = if self.takes("?") { Expr::OptionalIndex } else { Expr::Index };
            left = if opening == "[" {
                let key = self.expression()?;
                self.expect("]").map(|()| index([left, key].into()))?
            } else {
                match (self.name()?, self.takes("(")) {
                    (name, true) => self.method(left, name)?,
                    (name, false) => index([left, Expr::String(name.into())].into()),
                }
            }
            .checked()?;
        }
        Ok(left)
    }

    fn primary(&mut self) -> Parsed {
        Ok(match self.tokens.next() {
            Some(Token::Int(it)) => {
                Expr::Int(it.try_into().map_err(|_| format!("{it} is too large"))?)
            }
            Some(Token::Double(it)) => Expr::Double(it),
            Some(Token::String(it)) => Expr::String(it),
            Some(Token::Sign("(")) => {
                self.expression().and_then(|it| self.expect(")").map(|()| it))?
            }
            Some(Token::Sign("[")) => Expr::List(self.until("]", |this| Ok([this.expression()?]))?),
            Some(Token::Sign("{")) => Expr::Map(self.until("}", |this| {
                let key = this.expression()?;
                this.expect(":")?;
                Ok([key, this.expression()?])
            })?),
            Some(Token::Name(name)) if self.takes("(") => self.function(name)?,
            Some(Token::Name(name)) => self.named(name)?,
            other => return Err(out_of_place(other)),
        })
    }

    fn named(&mut self, name: &str) -> Parsed {
        Ok(match name {
            "true" | "false" => Expr::Bool(name == "true"),
            "null" => Expr::Null,
            _ if let Some(index) = self.variables.iter().rposition(|it| *it == name) => {
                Expr::Variable(index)
            }
            "device" => Expr::Device,
            "cel" if self.takes(".") && self.name()? == "bind" && self.takes("(") => {
                let variable = self.name()?;
                self.expect(",")?;
                let value = self.expression()?;
                self.expect(",")?;
                Expr::Bind([value, self.body(&[variable])?].into())
            }
            _ => return Err(unsupported(name)),
        })
    }

    fn function(&mut self, name: &str) -> Parsed {
        let mut arguments = self.until(")", |this| Ok([this.expression()?]))?;
        match (name, arguments.len(), arguments.pop()) {
            ("has", 1, Some(Expr::Index(parts) | Expr::OptionalIndex(parts))) => {
                Ok(Expr::Call("hasValue", vec![Expr::OptionalIndex(parts)]))
            }
            (.., last) => call(FUNCTIONS, name, arguments.into_iter().chain(last).collect()),
        }
    }

    fn method(&mut self, receiver: Expr, name: &str) -> Parsed {
        let kind = match name {
            "all" => Macro::All,
            "exists" => Macro::Exists,
            "exists_one" | "existsOne" => Macro::ExistsOne,
            "filter" => Macro::Filter,
            "map" => Macro::Map,
            _ => {
                let arguments = self.until(")", |this| Ok([this.expression()?]))?;
                return call(METHODS, name, [receiver].into_iter().chain(arguments).collect());
            }
        };
        let mut variables = vec![self.name()?];
        self.expect(",")?;
        let mut ahead = self.tokens.clone();
        if let [Some(Token::Name(_)), Some(Token::Sign(","))] = [ahead.next(), ahead.next()]
            && !matches!(kind, Macro::Filter | Macro::Map)
        {
            variables.push(self.name()?);
            self.expect(",")?;
        }
        Ok(Expr::Loop(kind, variables.len(), [receiver, self.body(&variables)?].into()))
    }

    /// The last argument of a macro, which has these further variables.
    fn body(&mut self, variables: &[&'a str]) -> Parsed {
        self.variables.extend(variables);
        let body = self.expression()?;
        self.variables.truncate(self.variables.len() - variables.len());
        self.expect(")").map(|()| body)
    }

    /// Items with commas between them.
    fn until<const N: usize>(
        &mut self,
        end: &'static str,
        item: fn(&mut Self) -> Parsed<[Expr; N]>,
    ) -> Parsed<Vec<Expr>> {
        let mut all = Vec::new();
        while !self.takes(end) {
            all.extend(item(self)?);
            if !self.takes(",") {
                return self.expect(end).map(|()| all);
            }
        }
        Ok(all)
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        self.nesting += 1;
        let tree = if self.nesting > DEEPEST { Err(too_deep()) } else { parse(self) };
        self.nesting -= 1;
        tree?.checked()
    }

    fn name(&mut self) -> Parsed<&'a str> {
        match self.tokens.next() {
            Some(Token::Name(name)) => Ok(name),
            other => Err(out_of_place(other)),
        }
    }

    fn takes(&mut self, sign: &'static str) -> bool {
        self.tokens.next_if_eq(&Token::Sign(sign)).is_some()
    }

    fn expect(&mut self, sign: &'static str) -> Parsed<()> {
        if self.takes(sign) { Ok(()) } else { Err(out_of_place(self.tokens.next())) }
    }
}

fn call(known: &[(&'static str, usize)], name: &str, mut arguments: Vec<Expr>) -> Parsed {
    let Some((name, _)) = known.iter().find(|it| **it == (name, arguments.len())) else {
        let is_known = known.iter().any(|(it, _)| *it == name);
        return Err(unsupported(name) + if is_known { " with these arguments" } else { "" });
    };
    if let ("matches", [_, Expr::String(pattern)]) = (*name, arguments.as_slice()) {
        let pattern = functions::regex(pattern)?;
        return Ok(Expr::Matches(arguments.swap_remove(0).into(), pattern));
    }
    Ok(Expr::Call(name, arguments))
}

fn unsupported(name: &str) -> String {
    format!("Alicorn does not support `{name}`")
}

fn too_deep() -> String {
    format!("it is nested more than {DEEPEST} deep")
}

fn out_of_place(token: Option<Token<'_>>) -> String {
    match token {
        None => "it ends too early".into(),
        Some(Token::Sign(it) | Token::Name(it)) => format!("`{it}` is out of place"),
        Some(_) => "a literal is out of place".into(),
    }
}
