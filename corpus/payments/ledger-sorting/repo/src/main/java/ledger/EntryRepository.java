package ledger;

import java.util.List;
import org.springframework.jdbc.core.JdbcTemplate;

public class EntryRepository {
    private final JdbcTemplate jdbc;

    public EntryRepository(JdbcTemplate jdbc) {
        this.jdbc = jdbc;
    }

    public List<Entry> forAccount(long accountId, String sort) {
        String sql = "SELECT * FROM entries WHERE account_id = ? ORDER BY " + sort;
        return jdbc.query(sql, Entry::fromRow, accountId);
    }
}
