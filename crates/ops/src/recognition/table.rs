//! Recognises CSV and TSV: the delimiter, the quotes, any header, and the spellings of NULL and of numbers.
//!
//! The `csv` crate cuts the lines here. It is more lenient than the decoder, which has the last word.

use std::collections::{BTreeSet, HashSet};

use weirhouse_decode::{CsvOptions, Format};
use weirhouse_types::{Type, is_numeral};

use super::by_frequency;
use super::node::Node;

/// Of two that cut the lines equally well, the earlier is chosen.
const DELIMITERS: [char; 4] = ['\t', ';', '|', ','];
/// These mean NULL wherever they are.
const CERTAIN_NULLS: [&str; 3] = ["\\N", "NULL", "null"];
/// These mean NULL if they stand among numbers or times.
const POSSIBLE_NULLS: [&str; 11] = [
    "NA", "N/A", "n/a", "#N/A", "None", "none", "Null", "nil", "(null)", "-", "?",
];
/// How many lines, such as a title, may come before a header.
const MAX_LEADING_LINES: usize = 10;
/// The first lines of a message stand for the rest.
const MAX_LINES: usize = 20_000;
/// Text is delimited only if at least this many lines in ten have the same number of fields.
const MIN_REGULAR_TENTHS: usize = 8;
/// A column whose fields have this many spaces on average holds sentences.
const PROSE_SPACES: usize = 3;

type Line = Vec<String>;

/// Where the columns' names come from.
#[derive(Debug, PartialEq)]
pub(crate) enum Header {
    /// Each message begins with them.
    InEachMessage(Line),
    /// One line has them, as when a file was sent line by line.
    Once(Line),
    Missing,
}

/// The sample, cut into fields.
pub(crate) struct Table {
    pub format: Format,
    pub options: CsvOptions,
    pub header: Header,
    /// The values of each column.
    pub columns: Vec<Vec<Node>>,
}

impl Table {
    /// `None` if the messages are not delimited text.
    pub(super) fn recognise(messages: &[&[u8]]) -> Option<Self> {
        let texts: Vec<String> = messages
            .iter()
            .map(|bytes| String::from_utf8_lossy(bytes))
            .map(|text| text.trim_start_matches('\u{feff}').to_owned())
            .collect();
        if texts.iter().filter(|text| has_line_of_json(text)).count() * 2 > texts.len() {
            return None;
        }
        let cut = best_cut(&texts)?;

        let mut options = cut.options(&texts);
        let (header, lines) = match cut.header_in_each_message(&mut options) {
            Some((names, lines)) => (Header::InEachMessage(names), lines),
            None => take_lone_header(cut.full_lines().cloned().collect()),
        };
        let columns: Vec<Vec<&str>> = (0..cut.width)
            .map(|index| lines.iter().map(|line| line[index].as_str()).collect())
            .collect();
        if header == Header::Missing && cut.delimiter != '\t' && is_prose(&columns) {
            return None;
        }

        options.null = null_spellings(&columns);
        options.decimal_comma = has_decimal_commas(columns.iter().flatten().copied());
        options.trim = is_padded(&columns);
        let to_nodes =
            |cells: &Vec<&str>| cells.iter().map(|cell| to_node(cell, &options)).collect();
        Some(Self {
            format: match cut.delimiter {
                '\t' => Format::Tsv,
                _ => Format::Csv,
            },
            columns: columns.iter().map(to_nodes).collect(),
            options,
            header,
        })
    }
}

/// JSON that is broken, or follows other text, has as many commas on each line as CSV.
fn has_line_of_json(text: &str) -> bool {
    let mut first_lines = text.lines().take(MAX_LEADING_LINES);
    first_lines.any(|line| line.starts_with("{\"") && line.trim_end().ends_with('}'))
}

/// The messages' lines, as one delimiter cuts them.
struct Cut {
    delimiter: char,
    quote: Option<char>,
    messages: Vec<Vec<Line>>,
    /// The commonest number of fields in a line that has several.
    width: usize,
}

/// How well a cut fits. The greater is the better, and an earlier field counts before a later one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CutRank {
    /// The share of lines that have the usual width. It is in tenths, so that a few bad lines do not decide.
    regularity: usize,
    /// Decimal commas would cut `1,5;2,5;3,5` into more fields than the semicolons do.
    explains_commas: bool,
    width: usize,
}

/// The cut that gives the most lines the same width, and then the most fields.
fn best_cut(texts: &[String]) -> Option<Cut> {
    let mut best: Option<(CutRank, Cut)> = None;
    for delimiter in DELIMITERS {
        let Some(cut) = Cut::new(texts, delimiter) else {
            continue;
        };
        let rank = CutRank {
            regularity: (cut.percent_of_full_lines() + 5) / 10,
            explains_commas: delimiter != ','
                && has_decimal_commas(cut.full_lines().flatten().map(String::as_str)),
            width: cut.width,
        };
        let is_better = best.as_ref().is_none_or(|(best_rank, _)| rank > *best_rank);
        if rank.regularity >= MIN_REGULAR_TENTHS && is_better {
            best = Some((rank, cut));
        }
    }
    best.map(|(_, cut)| cut)
}

impl Cut {
    fn new(texts: &[String], delimiter: char) -> Option<Self> {
        let with_delimiter = texts.iter().filter(|text| text.contains(delimiter));
        if with_delimiter.count() * 2 < texts.len() {
            return None;
        }
        let quote = find_quote(texts, delimiter);
        let messages: Vec<Vec<Line>> = texts
            .iter()
            .map(|text| cut_lines(text, delimiter, quote))
            .collect();
        let widths = messages.iter().flatten().map(Vec::len);
        let (width, _) = *by_frequency(widths.filter(|width| *width > 1)).first()?;
        Some(Self {
            delimiter,
            quote,
            messages,
            width,
        })
    }

    fn full_lines(&self) -> impl Iterator<Item = &Line> {
        let lines = self.messages.iter().flatten();
        lines.filter(|line| line.len() == self.width)
    }

    /// How many lines have the usual width, not counting titles.
    fn percent_of_full_lines(&self) -> usize {
        let counted = self.messages.iter().map(|lines| {
            let titles = self.count_titles(lines).unwrap_or(0);
            lines.len() - titles
        });
        let percent = self.full_lines().count() * 100 / counted.sum::<usize>().max(1);
        percent.min(100)
    }

    /// How many lines come before the first that has the usual width, and is mostly filled.
    fn count_titles(&self, lines: &[Line]) -> Option<usize> {
        lines.iter().take(MAX_LEADING_LINES).position(|line| {
            let filled = line.iter().filter(|cell| !cell.trim().is_empty());
            line.len() == self.width && filled.count() * 2 > self.width
        })
    }

    /// The options that differ from the format's defaults.
    fn options(&self, texts: &[String]) -> CsvOptions {
        let mut options = CsvOptions::default();
        let is_tsv = self.delimiter == '\t';
        if !is_tsv && self.delimiter != ',' {
            options.delimiter = Some(self.delimiter.into());
        }
        match self.quote {
            Some(quote) if is_tsv || quote != '"' => options.quote = Some(quote.into()),
            None if is_tsv && texts.iter().any(|text| has_plain_backslash(text)) => {
                options.backslash = Some(false);
            }
            _ => {}
        }
        options
    }

    /// The names with which most messages begin, and the lines under them, with their fields in the order of the names.
    ///
    /// If there are such names, it sets the `options` that make the decoder read them.
    fn header_in_each_message(&self, options: &mut CsvOptions) -> Option<(Line, Vec<Line>)> {
        let titles = self.messages.iter();
        let titles = titles.filter_map(|lines| self.count_titles(lines));
        let (title_count, _) = *by_frequency(titles).first()?;
        let tables: Vec<(&Line, &[Line])> = self
            .messages
            .iter()
            .filter_map(|lines| lines.get(title_count..)?.split_first())
            .collect();
        let first_lines = tables.iter().map(|(first_line, _)| *first_line);
        let (names, _) = *by_frequency(first_lines).first()?;
        if names.len() != self.width || !could_be_names(names) {
            return None;
        }

        let mut lines = Vec::new();
        let mut headed_messages = 0;
        for (first_line, later_lines) in tables {
            let Some(positions) = positions_of(names, first_line) else {
                continue;
            };
            headed_messages += 1;
            for line in later_lines.iter().filter(|line| line.len() == self.width) {
                lines.push(Line::from_iter(
                    positions.iter().map(|position| line[*position].clone()),
                ));
            }
        }

        let are_types = |line: &Line| line.iter().all(|cell| cell.parse::<Type>().is_ok());
        let has_types = lines.first().is_some_and(are_types);
        if has_types {
            lines.retain(|line| !are_types(line));
        }
        let is_usual = headed_messages * 3 > self.messages.len() * 2;
        if !is_usual || lines.is_empty() || is_like_the_lines(names, &lines) {
            return None;
        }
        options.header = true;
        options.types = has_types;
        options.skip_lines = title_count;
        Some((names.clone(), lines))
    }
}

/// The character with which fields both begin and end. CSV has `"` unless it shows otherwise.
fn find_quote(texts: &[String], delimiter: char) -> Option<char> {
    let count_fields = |quote: char| {
        let fields = texts.iter().flat_map(|text| text.split([delimiter, '\n']));
        let mut opened = 0;
        let mut closed = 0;
        for field in fields.map(str::trim) {
            opened += usize::from(field.starts_with(quote));
            closed += usize::from(field.ends_with(quote));
        }
        opened.min(closed)
    };
    let double_quoted = count_fields('"');
    if double_quoted == 0 && count_fields('\'') * 2 > texts.len() {
        Some('\'')
    } else if double_quoted > 0 || delimiter != '\t' {
        Some('"')
    } else {
        None
    }
}

fn cut_lines(text: &str, delimiter: char, quote: Option<char>) -> Vec<Line> {
    let mark = quote.unwrap_or('"');
    // Unlike the decoder, the library takes no quote after a space.
    let text = text.replace(
        &format!("{delimiter} {mark}"),
        &format!("{delimiter}{mark}"),
    );
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter as u8)
        .quoting(quote.is_some())
        .quote(mark as u8)
        .buffer_capacity(256)
        .from_reader(text.as_bytes());
    let records = reader.into_records().map_while(Result::ok).take(MAX_LINES);
    records
        .map(|record| record.iter().map(String::from).collect())
        .collect()
}

/// Whether a backslash begins no escape, as in a Windows path.
fn has_plain_backslash(text: &str) -> bool {
    let text = text.replace("\\\\", "");
    let mut after_backslashes = text.split('\\').skip(1);
    after_backslashes.any(|rest| !rest.starts_with(['t', 'n', 'r', 'b', 'f', '0', 'N', '\'', '"']))
}

/// Whether it begins as a number or a time does.
fn is_figure(cell: &str) -> bool {
    let unsigned = cell.trim().trim_start_matches(['-', '+', '.']);
    unsigned.starts_with(|first: char| first.is_ascii_digit())
}

/// Whether most of its fields are words, and none is a null's spelling.
fn could_be_names(line: &Line) -> bool {
    let is_word = |cell: &&String| !cell.trim().is_empty() && !is_figure(cell);
    let has_null = line.iter().any(|cell| CERTAIN_NULLS.contains(&cell.trim()));
    line.iter().filter(is_word).count() * 2 >= line.len() && !has_null
}

/// Whether the line is one more row: a field of it comes again in its column, or it has figures where the others do.
fn is_like_the_lines(candidate: &Line, lines: &[Line]) -> bool {
    let mut figures_over_figures = 0;
    let mut words_over_figures = 0;
    for (index, cell) in candidate.iter().enumerate() {
        if cell.trim().is_empty() {
            continue;
        }
        let mut column = lines.iter().map(|line| &line[index]);
        let figure_count = column.clone().filter(|other| is_figure(other)).count();
        let is_over_figures = figure_count * 2 > lines.len();
        if is_over_figures && is_figure(cell) {
            figures_over_figures += 1;
        } else if is_over_figures && !POSSIBLE_NULLS.contains(&cell.trim()) {
            words_over_figures += 1;
        } else if column.any(|other| other == cell) && words_over_figures == 0 {
            return true;
        }
    }
    figures_over_figures > 0 && figures_over_figures >= words_over_figures
}

/// Where each of the names is in another message's header, which may have them in another order.
fn positions_of(names: &Line, header: &Line) -> Option<Vec<usize>> {
    if names == header {
        return Some((0..names.len()).collect());
    }
    if names.len() != header.len() {
        return None;
    }
    let position = |name| header.iter().position(|other| other == name);
    names.iter().map(position).collect()
}

/// Finds a line that has a distinct word in every field, where some columns otherwise have figures.
fn take_lone_header(mut lines: Vec<Line>) -> (Header, Vec<Line>) {
    let width = lines.first().map_or(0, Vec::len);
    let figure_columns: Vec<usize> = (0..width)
        .filter(|index| {
            let figures = lines.iter().filter(|line| is_figure(&line[*index]));
            figures.count() * 2 >= lines.len()
        })
        .collect();
    let is_header = |line: &&Line| {
        let cells = || line.iter().map(|cell| cell.trim());
        let is_null = |cell| POSSIBLE_NULLS.contains(&cell);
        let named: Vec<&str> = cells().filter(|cell| !cell.is_empty()).collect();
        figure_columns.iter().any(|index| !line[*index].is_empty())
            && !cells().any(|cell| is_figure(cell) || is_null(cell))
            && could_be_names(line)
            && named.len() + 1 >= width
            && BTreeSet::from_iter(&named).len() == named.len()
    };

    // A header may come again with each file, but is always the same.
    let candidates: BTreeSet<&Line> = lines.iter().filter(is_header).collect();
    let names = match (lines.first(), candidates.first()) {
        (Some(first), _) if candidates.contains(first) && candidates.len() <= 3 => first.clone(),
        (_, Some(only)) if candidates.len() == 1 => Line::clone(only),
        _ => return (Header::Missing, lines),
    };
    lines.retain(|line| *line != names);
    (Header::Once(names), lines)
}

/// Whether these are lines of text that happen to hold the delimiter, as a log's do.
fn is_prose(columns: &[Vec<&str>]) -> bool {
    let spaces = |cells: &Vec<&str>| -> usize {
        let counts = cells.iter().map(|cell| cell.trim().matches(' ').count());
        counts.sum()
    };
    let has_sentences = |cells: &&Vec<&str>| spaces(cells) >= cells.len() * PROSE_SPACES;
    let begins_with_figure = columns
        .first()
        .is_some_and(|cells| spaces(cells) == 0 && cells.iter().all(|cell| is_figure(cell)));
    columns.iter().filter(has_sentences).count() * 2 >= columns.len() && !begins_with_figure
}

fn null_spellings(columns: &[Vec<&str>]) -> Vec<String> {
    let mut spellings = BTreeSet::new();
    for cells in columns {
        let distinct: HashSet<&str> = cells.iter().map(|cell| cell.trim()).collect();
        let is_null = |cell: &str| CERTAIN_NULLS.contains(&cell) || POSSIBLE_NULLS.contains(&cell);
        let values = distinct
            .iter()
            .filter(|cell| !cell.is_empty() && !is_null(cell));
        let figure_count = values.clone().filter(|cell| is_figure(cell)).count();
        let is_of_figures = figure_count * 10 > values.count() * 9;
        for cell in distinct {
            if CERTAIN_NULLS.contains(&cell) || (is_of_figures && is_null(cell)) {
                spellings.insert(cell);
            }
        }
    }
    // The decoder always knows this one.
    spellings.remove("\\N");
    spellings.into_iter().map(String::from).collect()
}

/// Whether more numbers have a comma than a point. `1,234` may have a thousands separator, and so does not count.
fn has_decimal_commas<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let mut with_comma = 0;
    let mut with_point = 0;
    for cell in cells.map(str::trim) {
        if let Some((_, fraction)) = cell.split_once(',') {
            let is_number = is_numeral(cell.replace(',', ".").as_bytes());
            with_comma += usize::from(is_number && fraction.len() != 3);
        } else if cell.contains('.') {
            with_point += usize::from(is_numeral(cell.as_bytes()));
        }
    }
    with_comma > with_point
}

/// Whether most fields after the first follow a space.
fn is_padded(columns: &[Vec<&str>]) -> bool {
    let cells = || columns.iter().skip(1).flatten();
    cells().filter(|cell| cell.starts_with(' ')).count() * 2 > cells().count()
}

/// A number gets a point, whatever it was written with.
fn to_node(cell: &str, options: &CsvOptions) -> Node {
    let trimmed = cell.trim();
    if trimmed == "\\N" || options.null.iter().any(|null| null == trimmed) {
        return Node::Null;
    }
    if options.decimal_comma {
        let swapped = trimmed.replace('.', " ").replace(',', ".");
        if is_numeral(swapped.as_bytes()) || is_numeral(trimmed.as_bytes()) {
            return Node::Cell(swapped);
        }
    }
    Node::Cell(cell.to_owned())
}
