//! The `tojson` of chat templates, which is Python's `json.dumps`. minijinja's own escapes HTML, and has none of its
//! options.

use std::fmt::Write;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};

/// A request's JSON is half as deep at most.
const DEEPEST_VALUE: usize = 256;
const WIDEST_INDENT: usize = 64;
/// As in minijinja's own accounts.
const BYTES_PER_FUEL: usize = 64;
/// Hearth's marks within a text, which must come out as they went in. See `chat/format/client_text.h`.
const MARKS: std::ops::RangeInclusive<char> = '\u{FDD0}'..='\u{FDD3}';

pub fn tojson(state: &State, value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<usize>>("indent")?.map(|width| width.min(WIDEST_INDENT));
    let (comma, colon) = match options.get::<Option<Vec<String>>>("separators")?.as_deref() {
        Some([comma, colon]) => (comma.clone(), colon.clone()),
        _ => (if indent.is_some() { "," } else { ", " }.to_owned(), ": ".to_owned()),
    };
    let ensure_ascii = options.get::<Option<bool>>("ensure_ascii")?.unwrap_or(false);
    let sort_keys = options.get::<Option<bool>>("sort_keys")?.unwrap_or(false);
    options.assert_all_used()?;
    let mut writer = Writer { state, indent, comma, colon, ensure_ascii, sort_keys, out: String::new(), paid: 0 };
    writer.value(value, 0)?;
    Ok(writer.out)
}

/// Python turns to an exponent at the same sizes as Rust's `Debug`, but gives it a sign and two digits.
pub fn python_float(number: f64) -> String {
    let text = format!("{number:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

struct Writer<'a, 'template, 'env> {
    state: &'a State<'template, 'env>,
    indent: Option<usize>,
    comma: String,
    colon: String,
    ensure_ascii: bool,
    sort_keys: bool,
    out: String,
    paid: usize,
}

impl Writer<'_, '_, '_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        if depth > DEEPEST_VALUE {
            return Err(Error::new(ErrorKind::InvalidOperation, "tojson was given a value that nests too deeply"));
        }
        // A list can hold one value many times, so a small one can stand for a huge text.
        let unpaid = self.out.len() - std::mem::replace(&mut self.paid, self.out.len());
        self.state.consume_fuel(1 + (unpaid / BYTES_PER_FUEL) as u64)?;
        match value.kind() {
            ValueKind::None => self.out.push_str("null"),
            ValueKind::Bool => self.out.push_str(if value.is_true() { "true" } else { "false" }),
            ValueKind::Number if value.is_integer() => self.out.push_str(&value.to_string()),
            ValueKind::Number => self.out.push_str(&python_float(f64::try_from(value.clone())?)),
            ValueKind::String => self.text(value.as_str().unwrap_or_default()),
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => self.container(value, depth)?,
            kind => return Err(Error::new(ErrorKind::InvalidOperation, format!("tojson cannot write {kind} values"))),
        }
        Ok(())
    }

    fn container(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        let is_map = value.kind() == ValueKind::Map;
        let mut items: Box<dyn Iterator<Item = Value>> = Box::new(value.try_iter()?);
        if is_map && self.sort_keys {
            let mut keys: Vec<Value> = items.collect();
            keys.sort();
            items = Box::new(keys.into_iter());
        }
        self.out.push(if is_map { '{' } else { '[' });
        let mut empty = true;
        for item in items {
            if !std::mem::replace(&mut empty, false) {
                self.out.push_str(&self.comma);
            }
            self.new_line(depth + 1);
            if is_map {
                self.text(&item.to_string());
                self.out.push_str(&self.colon);
            }
            self.value(&if is_map { value.get_item(&item)? } else { item }, depth + 1)?;
        }
        if !empty {
            self.new_line(depth);
        }
        self.out.push(if is_map { '}' } else { ']' });
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(width) = self.indent {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(' ', width * depth));
        }
    }

    fn text(&mut self, text: &str) {
        self.out.push('"');
        for character in text.chars() {
            match character {
                '"' | '\\' => self.out.extend(['\\', character]),
                '\n' => self.out.push_str("\\n"),
                '\r' => self.out.push_str("\\r"),
                '\t' => self.out.push_str("\\t"),
                '\u{8}' => self.out.push_str("\\b"),
                '\u{c}' => self.out.push_str("\\f"),
                _ if character < ' ' || (self.ensure_ascii && character > '~' && !MARKS.contains(&character)) => {
                    for unit in character.encode_utf16(&mut [0; 2]) {
                        let _ = write!(self.out, "\\u{unit:04x}");
                    }
                }
                _ => self.out.push(character),
            }
        }
        self.out.push('"');
    }
}
