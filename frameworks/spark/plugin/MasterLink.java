package run.bobbin.spark;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.ByteArrayOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;

/** Lines of JSON, to and from the process that started the driver. */
final class MasterLink {
  private final ObjectMapper json = new ObjectMapper();
  private final SocketChannel socket;

  MasterLink() {
    try {
      socket = SocketChannel.open(UnixDomainSocketAddress.of(System.getenv("BOBBIN_SPARK_SOCKET")));
    } catch (IOException e) {
      throw new UncheckedIOException("cannot reach the Bobbin application's master", e);
    }
  }

  ObjectNode message(String op) {
    return json.createObjectNode().put("op", op);
  }

  synchronized void send(ObjectNode message) {
    boolean interrupted = Thread.interrupted(); // An interrupt would close the channel.
    try {
      socket.write(ByteBuffer.wrap(json.writeValueAsBytes(message)));
    } catch (IOException gone) {
      close(); // The thread that receives deals with it.
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  JsonNode receive() throws IOException {
    ByteArrayOutputStream line = new ByteArrayOutputStream();
    ByteBuffer next = ByteBuffer.allocate(1);
    while (socket.read(next) > 0) {
      if (next.get(0) == '\n') {
        return json.readTree(line.toByteArray());
      }
      line.write(next.get(0));
      next.clear();
    }
    throw new EOFException();
  }

  void close() {
    try {
      socket.close();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
