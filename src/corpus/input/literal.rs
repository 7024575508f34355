//! Lists inside a table's cells, as JSON or as Python and NumPy print them.

use serde_json::Value;

const MOST_DEPTH: usize = 16;

/// Whether a cell starts like a list or a dictionary.
pub fn opens(cell: &str) -> bool {
    cell.trim_ascii_start().starts_with(['[', '{'])
}

pub fn parse(cell: &str) -> Option<Value> {
    serde_json::from_str(cell).ok().or_else(|| {
        let mut rest = cell;
        value(&mut rest, 0).filter(|_| rest.trim().is_empty())
    })
}

fn value(rest: &mut &str, depth: usize) -> Option<Value> {
    *rest = rest.trim_start();
    match rest.chars().next().filter(|_| depth < MOST_DEPTH)? {
        '[' => items(rest, ']', depth).map(Value::Array),
        '(' => items(rest, ')', depth).map(Value::Array),
        '{' => {
            let items = items(rest, '}', depth).filter(|items| items.len() % 2 == 0)?;
            let pairs = items.chunks(2).map(|pair| Some((pair[0].as_str()?.to_owned(), pair[1].clone())));
            pairs.collect::<Option<_>>().map(Value::Object)
        }
        quote @ ('\'' | '"') => string(rest, quote).map(Value::String),
        _ => {
            let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"+-._".contains(c));
            let word;
            (word, *rest) = rest.split_at(end.unwrap_or(rest.len()));
            match word {
                "None" | "nan" => Some(Value::Null),
                "True" | "False" => Some(Value::Bool(word == "True")),
                // As in `np.int64(5)` and `array(['a'], dtype=object)`.
                _ if !word.is_empty() && rest.starts_with('(') => {
                    *rest = &rest[1..];
                    let inner = value(rest, depth + 1)?;
                    *rest = rest.split_once(')')?.1;
                    Some(inner)
                }
                _ => word.trim_end_matches('.').parse().ok().map(Value::Number),
            }
        }
    }
}

/// NumPy puts no commas between them. A dictionary's keys and values come in turn.
fn items(rest: &mut &str, close: char, depth: usize) -> Option<Vec<Value>> {
    let mut items = Vec::new();
    *rest = &rest[1..];
    loop {
        *rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == ',' || c == ':');
        if let Some(after) = rest.strip_prefix(close) {
            *rest = after;
            return Some(items);
        }
        items.push(value(rest, depth + 1)?);
    }
}

fn string(rest: &mut &str, quote: char) -> Option<String> {
    let (mut characters, mut text) = (rest[1..].chars(), String::new());
    loop {
        text.push(match characters.next()? {
            '\\' => match characters.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                escape @ ('x' | 'u' | 'U') => {
                    let length =
                        [('x', 2), ('u', 4), ('U', 8)].into_iter().find(|known| known.0 == escape)?.1;
                    let digits: String = characters.by_ref().take(length).collect();
                    char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
                }
                other => other,
            },
            end if end == quote => break,
            other => other,
        });
    }
    *rest = characters.as_str();
    Some(text)
}
