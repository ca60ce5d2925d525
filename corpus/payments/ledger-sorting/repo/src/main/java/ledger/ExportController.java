package ledger;

import java.util.List;
import org.springframework.web.bind.annotation.*;

@RestController
public class ExportController {
    private final EntryRepository entries;

    public ExportController(EntryRepository entries) {
        this.entries = entries;
    }

    @GetMapping("/ledger/export")
    public List<Entry> export(
            @RequestAttribute long accountId, @RequestParam(defaultValue = "posted_at") String sort) {
        return entries.forAccount(accountId, sort);
    }
}
