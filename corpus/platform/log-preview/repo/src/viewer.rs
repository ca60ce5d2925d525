use std::fmt::Write;

const PREVIEW_LENGTH: usize = 120;

pub struct Entry {
    pub level: String,
    pub message: String,
}

fn preview(message: &str) -> &str {
    if message.len() <= PREVIEW_LENGTH {
        return message;
    }
    &message[..PREVIEW_LENGTH]
}

pub fn render(entries: &[Entry]) -> Result<String, std::fmt::Error> {
    let mut page = String::new();
    for entry in entries {
        writeln!(page, "{:5} {}", entry.level, preview(&entry.message))?;
    }
    Ok(page)
}
