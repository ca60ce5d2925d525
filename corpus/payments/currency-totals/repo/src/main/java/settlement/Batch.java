package settlement;

import java.math.BigDecimal;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

public record Batch(String id, List<Payment> payments) {
    public record Payment(String currency, BigDecimal amount) {}

    public int size() {
        return payments.size();
    }

    public Map<String, BigDecimal> totals() {
        Map<String, BigDecimal> totals = new TreeMap<>();
        for (Payment payment : payments) {
            BigDecimal total = totals.computeIfAbsent(payment.currency(), currency -> BigDecimal.ZERO);
            total.add(payment.amount());
        }
        return totals;
    }
}
