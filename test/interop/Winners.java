import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.TreeSet;
import org.apache.activemq.broker.region.policy.PolicyEntry;
import org.apache.activemq.broker.region.policy.PolicyMap;
import org.apache.activemq.command.ActiveMQQueue;

/**
 * Asks ActiveMQ's own PolicyMap which entry each queue gets. The arguments are the queues' names, and each line of input
 * is one map's entries. Each line of output has, for each queue, the positions of the entries that won it, or -1 for none.
 *
 * PolicyMap meets entries in the order of their identity hash codes, which can change the winner. So each map is built
 * many times, from new objects.
 */
public class Winners {
  static final int BUILDS = 100;

  public static void main(String[] names) {
    for (var input = new Scanner(System.in); input.hasNextLine(); ) {
      var patterns = input.nextLine().split(" ");
      var winners = new ArrayList<TreeSet<Integer>>();
      for (var name : names) winners.add(new TreeSet<>());
      for (int build = 0; build < BUILDS; build++) {
        var entries = entriesFor(patterns);
        var map = new PolicyMap();
        map.setPolicyEntries(entries);
        for (int at = 0; at < names.length; at++) {
          winners.get(at).add(entries.indexOf(map.getEntryFor(new ActiveMQQueue(names[at]))));
        }
      }
      System.out.println(winners);
    }
  }

  static List<PolicyEntry> entriesFor(String[] patterns) {
    var entries = new ArrayList<PolicyEntry>();
    for (var pattern : patterns) {
      var entry = new PolicyEntry();
      entry.setQueue(pattern);
      entries.add(entry);
    }
    return entries;
  }
}
