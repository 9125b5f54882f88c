package run.bobbin.spark;

import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.Cookie;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;

/** Opens Spark's UI only to those who came by the application's link, which holds a key. */
public final class KeyFilter implements Filter {
  private final String key = System.getenv("BOBBIN_SPARK_UI_KEY");

  @Override
  public void doFilter(ServletRequest request, ServletResponse response, FilterChain rest)
      throws IOException, ServletException {
    HttpServletResponse answer = (HttpServletResponse) response;
    String name = "bobbin-spark-" + request.getLocalPort(); // A host's ports share their cookies.
    boolean known = isKey(request.getParameter("key"));
    if (known) {
      answer.addHeader("Set-Cookie", name + "=" + key + "; Path=/; HttpOnly; SameSite=Lax");
    }
    Cookie[] cookies = ((HttpServletRequest) request).getCookies();
    for (int i = 0; cookies != null && i < cookies.length; i++) {
      known |= cookies[i].getName().equals(name) && isKey(cookies[i].getValue());
    }
    if (known) {
      rest.doFilter(request, response);
    } else {
      answer.sendError(
          HttpServletResponse.SC_FORBIDDEN, "Follow the link on the application's page in Bobbin.");
    }
  }

  private boolean isKey(String text) {
    return text != null
        && MessageDigest.isEqual(
            text.getBytes(StandardCharsets.UTF_8), key.getBytes(StandardCharsets.UTF_8));
  }
}
